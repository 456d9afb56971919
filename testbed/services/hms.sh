# shellcheck shell=bash
# Hive Metastore 2.3.10 from Spark's jars, on Derby, with its warehouse in `s3`.

needs hms s3
SPARK_PIN=pyspark==4.0.5
SPARK=$PKG/hms/spark

install_hms() {
  install_trino
  package spark from_pypi "$SPARK_PIN"
  # The arguments are there only so that the step is redone when one changes.
  package hms prepare_hms "$TRINO_PIN" "$SPARK_PIN" "$(java_checksum hms)"
}

prepare_hms() {
  ln -s "$PKG"/spark/lib/python3*/site-packages/pyspark "$SPARK"
  # Spark has no Hadoop file system for s3:// and s3a://. Borrow Trino's, without its Hadoop and logging.
  mkdir s3fs
  ln -s "$TRINO"/plugin/hive/hdfs/{trino,aws-java-sdk,opentelemetry,jackson-dataformat-cbor,jmespath,ion}-*.jar \
    "$TRINO"/plugin/hive/hdfs/{concurrent,configuration,log,stats,units,slice,jmxutils,failsafe,jol-core}-[0-9]*.jar s3fs
  javac -proc:none -cp "$SPARK/jars/*" -d classes "$HERE"/services/hms/*.java
}

up_hms() {
  local s3fs=(
    fs.{s3,s3a}.impl=io.trino.hdfs.s3.TrinoS3FileSystem
    "trino.s3.endpoint=http://$IP:19000" trino.s3.path-style-access=true trino.s3.ssl.enabled=false
    "trino.s3.access-key=$KEY" "trino.s3.secret-key=$SECRET" trino.s3.streaming.enabled=false
    "trino.s3.staging-directory=$PWD/staging" trino.s3.max-client-retries=1 trino.s3.max-error-retries=1
  )
  claim 19083
  mkdir -p conf spark staging
  hadoop_xml "${s3fs[@]}" | tee conf/core-site.xml >spark/core-site.xml
  hadoop_xml 'javax.jdo.option.ConnectionURL=jdbc:derby:db;create=true' \
    javax.jdo.option.ConnectionDriverName=org.apache.derby.iapi.jdbc.AutoloadedDriver \
    datanucleus.schema.autoCreateAll=true datanucleus.connectionPoolingType=HikariCP \
    hive.metastore.schema.verification=false hive.metastore.server.min.threads=4 \
    hive.metastore.disallow.incompatible.col.type.changes=false \
    hive.metastore.warehouse.dir=s3a://lake/warehouse >conf/hive-site.xml
  printf '%s\n' rootLogger.level=warn rootLogger.appenderRef.err.ref=err appender.err.type=Console \
    appender.err.name=err appender.err.target=SYSTEM_ERR | tee conf/log4j2.properties >spark/log4j2.properties
  spawn hms java "${JVM_FLAGS[@]}" -Xmx1g -Dderby.system.durability=test \
    -Dlog4j.configurationFile=conf/log4j2.properties \
    -cp "conf:$PKG/hms/classes:$SPARK/jars/*:$PKG/hms/s3fs/*" Metastore -p 19083
  await listening 19083

  # Settings for Spark as a client: "$SPARK_HOME/bin/spark-sql" then uses this metastore and `s3`.
  cat >spark/spark-defaults.conf <<END
spark.master local[2]
spark.ui.enabled false
spark.driver.host $IP
spark.driver.bindAddress $IP
spark.driver.extraJavaOptions ${JVM_FLAGS[*]}
spark.driver.extraClassPath $SPARK/jars/*:$PKG/hms/s3fs/*
spark.sql.catalogImplementation hive
spark.sql.shuffle.partitions 2
spark.sql.warehouse.dir s3a://lake/warehouse
spark.hadoop.hive.metastore.uris thrift://$IP:19083
spark.hadoop.hive.exec.dynamic.partition.mode nonstrict
spark.hadoop.mapreduce.outputcommitter.factory.scheme.s3a org.apache.hadoop.mapreduce.lib.output.FileOutputCommitterFactory
END
  publish "TESTBED_HMS=$IP:19083" "SPARK_HOME=$SPARK" "SPARK_CONF_DIR=$PWD/spark" "SPARK_LOCAL_IP=$IP"
}
