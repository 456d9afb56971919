# shellcheck shell=bash
# Trino, on the system's Java 17. `hms` and `hdfs` borrow its jars.

needs trino hms
TRINO_PIN=trino-server=434
TRINO=$PKG/trino/env/opt/trino-server

install_trino() { package trino from_conda --no-deps "$TRINO_PIN"; }

# trino_catalog NAME CONNECTOR S3_PORT SETTING...
trino_catalog() {
  printf '%s\n' "connector.name=$2" "hive.s3.endpoint=http://$IP:$3" hive.s3.path-style-access=true \
    "hive.s3.aws-access-key=$KEY" "hive.s3.aws-secret-key=$SECRET" "hive.s3.region=$REGION" \
    "${@:4}" >"etc/catalog/$1.properties"
}

# It takes statements a few seconds before it has found itself as a worker, and scans and writes fail until then.
trino_has_a_worker() {
  local page ask=(curl -fsS --noproxy '*' -H 'X-Trino-User: testbed')
  page=$("${ask[@]}" -d 'SELECT max(name) FROM tpch.tiny.nation' "http://$IP:19080/v1/statement") || return
  while [[ $page =~ \"nextUri\":\"([^\"]+) ]]; do page=$("${ask[@]}" "${BASH_REMATCH[1]}") || return; done
  [[ $page == *'"state":"FINISHED"'* && $page != *'"error":'* ]]
}

up_trino() {
  local name hms=hive.metastore.uri=thrift://$IP:19083
  local glue=("hive.metastore.glue."{"endpoint-url=http://$IP:19500","region=$REGION"}
    "hive.metastore.glue."{"aws-access-key=$KEY","aws-secret-key=$SECRET",default-warehouse-dir=s3://lake/glue})
  claim 19080
  mkdir -p etc/catalog plugin
  for name in hive iceberg delta-lake tpch tpcds; do ln -sfn "$TRINO/plugin/$name" plugin/$name; done
  printf '%s\n' node.environment=testbed "node.bind-ip=$IP" "node.internal-address=$IP" \
    http-server.http.port=19080 http-server.log.enabled=false "discovery.uri=http://$IP:19080" \
    web-ui.enabled=false >etc/config.properties
  trino_catalog hive hive 19000 "$hms" hive.security=allow-all hive.non-managed-table-writes-enabled=true \
    hive.hive-views.enabled=true hive.allow-register-partition-procedure=true
  trino_catalog iceberg iceberg 19000 "$hms" iceberg.register-table-procedure.enabled=true
  trino_catalog delta delta_lake 19000 "$hms" delta.enable-non-concurrent-writes=true delta.register-table-procedure.enabled=true
  # These answer only while `rest` or `aws` is up.
  trino_catalog iceberg_rest iceberg 19100 iceberg.catalog.type=rest "iceberg.rest-catalog.uri=http://$IP:19181"
  trino_catalog iceberg_glue iceberg 19000 iceberg.catalog.type=glue "${glue[@]}"
  for name in tpch tpcds; do echo connector.name=$name >etc/catalog/$name.properties; done
  spawn trino java "${JVM_FLAGS[@]/Serial/G1}" -Xmx3g -XX:ReservedCodeCacheSize=256M -Djdk.attach.allowAttachSelf=true \
    -Dconfig=etc/config.properties -cp "$TRINO/lib/*" io.trino.server.TrinoServer
  await grep -q 'SERVER STARTED' trino.log
  await trino_has_a_worker
  publish "TESTBED_TRINO=http://$IP:19080"
}
