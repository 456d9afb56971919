package org.apache.hadoop.hive.common.auth;

import java.net.*;
import org.apache.thrift.transport.*;

/** Shadows the Hive class that opens the listening socket, which takes no bind address. */
public class HiveAuthUtils {
  public static TServerSocket getServerSocket(String host, int port) throws TTransportException {
    return new TServerSocket(new InetSocketAddress(InetAddress.getLoopbackAddress(), port));
  }
}
