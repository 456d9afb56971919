# shellcheck shell=bash
# MinIO: S3 and STS AssumeRole.

install_s3() { package minio from_conda minio-server=2025.01.20.14.49.07; }

up_s3() {
  claim 19000
  spawn minio env "MINIO_ROOT_USER=$KEY" "MINIO_ROOT_PASSWORD=$SECRET" MINIO_BROWSER=off \
    MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off \
    "$PKG/minio/env/bin/minio" server data --address "$IP:19000" --certs-dir certs
  await make_bucket "http://$IP:19000/lake"
  publish "TESTBED_S3=http://$IP:19000"
}
