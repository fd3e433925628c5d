# One server on port 8000:
#   TENSORPOST_API_KEY=... docker compose up
# Also two replicas over MinIO behind port 8080, and Prometheus on port 9090:
#   TENSORPOST_API_KEY=... docker compose --profile replicas up
name: tensorpost

x-server: &server
  build: ../..
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 2m # admitted work is finished first

x-key: &key ${TENSORPOST_API_KEY:?set it to a secret of 8 or more characters, such as the output of openssl rand -hex 24}
x-minio-password: &minio-password ${MINIO_PASSWORD:-${TENSORPOST_API_KEY}}

services:
  server:
    <<: *server
    environment:
      TENSORPOST_API_KEY: *key
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  replica:
    <<: *server
    profiles: [replicas]
    deploy:
      replicas: 2
      resources:
        limits: { cpus: "2", memory: 4G }
    environment:
      TENSORPOST_API_KEY: *key
      TENSORPOST_STORE: s3://tensorpost/store
      AWS_ENDPOINT_URL: http://minio:9000
      AWS_ACCESS_KEY_ID: tensorpost
      AWS_SECRET_ACCESS_KEY: *minio-password
    volumes: ["kernels:/data"]
    depends_on: [minio]

  balancer:
    profiles: [replicas]
    image: nginx:1.28-alpine
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    depends_on: [replica]

  minio:
    profiles: [replicas]
    image: minio/minio:RELEASE.2025-09-07T16-13-09Z
    entrypoint: [sh, -c, "mkdir -p /data/tensorpost && exec minio server /data"] # a folder there is a bucket
    environment:
      MINIO_ROOT_USER: tensorpost
      MINIO_ROOT_PASSWORD: *minio-password
      MINIO_UPDATE: "off"
    volumes: ["minio:/data"]

  prometheus:
    profiles: [replicas]
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus.yaml:/etc/prometheus/prometheus.yml:ro"]
    secrets: [api-key]

secrets:
  api-key:
    environment: TENSORPOST_API_KEY

volumes:
  data:
  kernels:
  minio:
