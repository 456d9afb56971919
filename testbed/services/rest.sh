# shellcheck shell=bash
# SeaweedFS: an Iceberg REST catalog without authentication, over its own S3.

install_rest() { package seaweedfs from_conda seaweedfs=4.18; }

# seaweedfs BASE FLAG...: S3 and S3 Tables on port BASE, Iceberg REST on BASE+81, internal ports between.
seaweedfs() {
  local s3=http://$IP:$1
  claim "$1" $(($1 + 81)) $(seq $(($1 + 10)) $(($1 + 16)))
  mkdir -p data
  cat >s3.json <<END
{"identities": [{"name": "admin", "actions": ["Admin"],
  "credentials": [{"accessKey": "$KEY", "secretKey": "$SECRET"}]}]}
END
  spawn weed "$PKG/seaweedfs/env/bin/weed" server -dir=data "-ip=$IP" "-ip.bind=$IP" \
    -master.telemetry=false -master.peers=none -master.port=$(($1 + 10)) -master.port.grpc=$(($1 + 11)) \
    -master.volumeSizeLimitMB=1024 -volume.max=500 -volume.preStopSeconds=0 \
    -volume.port=$(($1 + 12)) -volume.port.grpc=$(($1 + 13)) \
    -filer -filer.port=$(($1 + 14)) -filer.port.grpc=$(($1 + 15)) \
    -s3 -s3.config=s3.json -s3.port="$1" -s3.port.grpc=$(($1 + 16)) -s3.port.iceberg=$(($1 + 81)) "${@:2}"
  await make_bucket "$s3/lake"
  # REST requests without a prefix go to the table bucket named "warehouse".
  [[ $(signed s3tables "$s3/buckets") == *'"warehouse"'* ]] ||
    await signed s3tables -X PUT "$s3/buckets" -H 'content-type: application/json' -d '{"name": "warehouse"}'
  await signed s3 "http://$IP:$(($1 + 81))/v1/namespaces"
}

up_rest() {
  seaweedfs 19100
  publish "TESTBED_REST=http://$IP:19181" "TESTBED_REST_S3=http://$IP:19100"
}
