import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** Both daemons in one JVM. This build of Hadoop discards its log, so only exceptions are seen. */
public class Hdfs {
  public static void main(String[] args) {
    try {
      DefaultMetricsSystem.setMiniClusterMode(true); // lets the daemons share a JVM
      if (!new java.io.File("data").exists()) NameNode.format(new HdfsConfiguration());
      NameNode names = NameNode.createNameNode(args, new HdfsConfiguration());
      DataNode.createDataNode(args, new HdfsConfiguration());
      while (names.isInSafeMode() || names.getNamesystem().getCapacityRemaining() == 0) Thread.sleep(100);
      System.out.println("ready");
      names.join();
    } catch (Throwable error) {
      error.printStackTrace();
      System.exit(1);
    }
  }
}
