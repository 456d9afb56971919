# shellcheck shell=bash
# Hadoop 3.3.5 NameNode and DataNode from Trino's jars. RPC and block transfer are Hadoop's own.

install_hdfs() {
  install_trino
  # The arguments are there only so that the step is redone when one changes.
  package hdfs prepare_hdfs "$TRINO_PIN" "$(java_checksum hdfs)"
}

prepare_hdfs() {
  mkdir lib
  ln -s "$TRINO"/plugin/hive/hdfs/hadoop-apache-*.jar lib
  javac -proc:none -cp 'lib/*' -d classes "$HERE"/services/hdfs/*.java
}

up_hdfs() {
  claim 19820 19866 19867
  mkdir -p conf
  hadoop_xml "fs.defaultFS=hdfs://$IP:19820" "hadoop.tmp.dir=$PWD/data" >conf/core-site.xml
  hadoop_xml dfs.replication=1 dfs.permissions.enabled=false dfs.namenode.safemode.extension=0 \
    dfs.{namenode,datanode}.metrics.logger.period.seconds=0 \
    "dfs.datanode.hostname=$IP" "dfs.datanode.address=$IP:19866" "dfs.datanode.ipc.address=$IP:19867" >conf/hdfs-site.xml
  spawn hdfs java "${JVM_FLAGS[@]}" -Xmx1g -cp "conf:$PKG/hdfs/classes:$PKG/hdfs/lib/*" Hdfs
  await grep -qx ready hdfs.log
  publish "TESTBED_HDFS=hdfs://$IP:19820"
}
