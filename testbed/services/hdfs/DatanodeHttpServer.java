package org.apache.hadoop.hdfs.server.datanode.web;

import java.net.InetSocketAddress;
import java.nio.channels.ServerSocketChannel;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;

/** Shadows the DataNode's web server, because Trino's jars leave out Jetty. */
public class DatanodeHttpServer {
  public DatanodeHttpServer(Configuration conf, DataNode node, ServerSocketChannel channel) {}
  public void start() {}
  public void close() {}
  public InetSocketAddress getHttpAddress() { return null; }
  public InetSocketAddress getHttpsAddress() { return null; }
}
