"""Hive tables and views that are made from the specifications, without Spark or Trino."""
