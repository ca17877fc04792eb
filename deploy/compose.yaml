# A lakehouse on one machine: frazil, with its tables in MinIO.
#
#     export FRAZIL_SECRET=$(openssl rand -hex 16) MINIO_SECRET=$(openssl rand -hex 16)
#     docker compose -f deploy/compose.yaml up --wait
#
# The catalog is then at http://127.0.0.1:8181, for the credential root:$FRAZIL_SECRET.
name: frazil

services:
  minio:
    image: minio/minio:RELEASE.2025-01-20T14-49-07Z
    # A folder that is there when MinIO starts is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/lake && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: frazil
      MINIO_ROOT_PASSWORD: ${MINIO_SECRET:?set it to 8 characters or more}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    ports: ["127.0.0.1:9000:9000", "127.0.0.1:8181:8181"]
    volumes: ["objects:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
    restart: unless-stopped

  frazil:
    build: ..
    # Engines are told frazil's own S3 endpoint. In MinIO's network, one address serves both.
    network_mode: service:minio
    depends_on:
      minio: {condition: service_healthy}
    environment:
      FRAZIL_ROOT_CREDENTIAL: root:${FRAZIL_SECRET:?set it to a long random secret}
      FRAZIL_WAREHOUSE: s3://lake/tables
      FRAZIL_S3_ENDPOINT: http://127.0.0.1:9000
      FRAZIL_S3_REGION: us-east-1
      FRAZIL_VEND_CREDENTIALS: "true"
      AWS_ACCESS_KEY_ID: frazil
      AWS_SECRET_ACCESS_KEY: ${MINIO_SECRET}
    volumes: ["catalog:/var/lib/frazil"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 2m
    restart: unless-stopped

volumes:
  objects:
  catalog:
