import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;

/** Starts the metastore after creating the lock tables that Iceberg commits need. */
public class Metastore {
  public static void main(String[] args) throws Throwable {
    if (!new java.io.File("db").exists()) TxnDbUtil.prepDb(new HiveConf());
    HiveMetaStore.main(args);
  }
}
