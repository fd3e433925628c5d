# One server on port 8000:
#   TENSORPOST_API_KEY=... docker compose up
# Also two replicas over an S3 server behind port 8080, and Prometheus on port 9090:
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
x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: tensorpost
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET:-${MINIO_PASSWORD:-${TENSORPOST_API_KEY}}} # MINIO_PASSWORD is its earlier name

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
      <<: *s3-keys
      TENSORPOST_API_KEY: *key
      TENSORPOST_STORE: s3://tensorpost/store
      AWS_ENDPOINT_URL: http://s3:8333
    volumes: ["kernels:/data"]
    depends_on: [s3]

  balancer:
    profiles: [replicas]
    image: nginx:1.28-alpine
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    depends_on: [replica]

  s3: # SeaweedFS makes the bucket at the first write
    profiles: [replicas]
    image: chrislusf/seaweedfs:4.18
    entrypoint: [weed, server]
    command:
      - -dir=/data
      - -ip=127.0.0.1 # only the S3 port asks for a key, so the others stay on loopback
      - -ip.bind=127.0.0.1
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.ip.bind=0.0.0.0
    environment: *s3-keys
    restart: unless-stopped
    volumes: ["s3:/data"]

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
  s3:
