package io.trino.hadoop.$internal.org.apache.commons.math3.stat.descriptive;

/** Trino's jars leave out Commons Math; the NameNode wants it only for figures in log messages. */
public class SummaryStatistics {
  public void addValue(double value) {}
  public long getN() { return 0; }
  public double getSum() { return 0; }
  public double getMax() { return 0; }
}
