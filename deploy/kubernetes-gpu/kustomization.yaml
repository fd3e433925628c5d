# The base, with one NVIDIA GPU for each pod. The image is built with --build-arg EXTRAS=s3,cuda.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../kubernetes

images:
  - { name: tensorpost, newTag: 0.1.0-cuda }

configMapGenerator:
  - name: tensorpost
    behavior: merge
    literals:
      - TENSORPOST_DEVICE=cuda

patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: tensorpost
      spec:
        replicas: 2
        strategy:
          rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } # there may be no spare card for a new pod
        template:
          spec:
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: tensorpost
                resources:
                  limits: { nvidia.com/gpu: 1 }
                startupProbe:
                  failureThreshold: 300 # a new pod tests its card first
  - patch: | # the processor's load says little about a card's
      $patch: delete
      apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata:
        name: tensorpost
