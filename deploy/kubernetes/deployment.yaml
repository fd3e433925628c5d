apiVersion: apps/v1
kind: Deployment
metadata:
  name: tensorpost
spec:
  strategy:
    rollingUpdate: { maxUnavailable: 0 }
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # or the Service would set TENSORPOST_ variables
      terminationGracePeriodSeconds: 120 # admitted work is finished first
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: tensorpost }
      containers:
        - name: tensorpost
          image: tensorpost:0.1.0
          ports:
            - { name: http, containerPort: 8000 }
          env:
            - name: TENSORPOST_API_KEY
              valueFrom:
                secretKeyRef: { name: tensorpost, key: api-key }
          envFrom:
            - configMapRef: { name: tensorpost }
            - secretRef: { name: tensorpost-s3, optional: true }
          resources: # the server takes its threads and its memory budget from the limits
            requests: { cpu: "2", memory: 4Gi, ephemeral-storage: 2Gi }
            limits: { cpu: "2", memory: 4Gi }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            preStop:
              exec: { command: [sleep, "5"] } # calls keep coming until every node knows that the pod is leaving
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
      volumes:
        - name: data # compiled kernels, and the cache of the bucket
          emptyDir: {}
