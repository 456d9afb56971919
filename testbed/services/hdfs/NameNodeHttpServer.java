package org.apache.hadoop.hdfs.server.namenode;

import java.net.InetSocketAddress;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.server.namenode.startupprogress.StartupProgress;

/** Shadows the NameNode's web server, because Trino's jars leave out Jetty. */
public class NameNodeHttpServer {
  NameNodeHttpServer(Configuration conf, NameNode node, InetSocketAddress address) {}
  void start() {}
  void stop() {}
  void join() {}
  void setNameNodeAddress(InetSocketAddress address) {}
  void setFSImage(FSImage image) {}
  void setStartupProgress(StartupProgress progress) {}
  InetSocketAddress getHttpAddress() { return new InetSocketAddress("127.0.0.1", 0); }
  InetSocketAddress getHttpsAddress() { return null; }
}
