# An overlay sets the image and the bucket. The Secret `tensorpost` holds `api-key`, and the optional Secret
# `tensorpost-s3` holds AWS_* variables.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - autoscaler.yaml
  - disruption-budget.yaml

labels:
  - pairs:
      app.kubernetes.io/name: tensorpost
    includeSelectors: true

configMapGenerator:
  - name: tensorpost
    literals:
      - TENSORPOST_STORE=s3://tensorpost/store
