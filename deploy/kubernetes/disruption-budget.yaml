apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tensorpost
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: tensorpost }
