"""Everything that each engine writes, so that it is started only once."""

from tests.support.engines import Schema
from tests.written import spark_tables, trino_tables, views

BY_SPARK = {
    "s3": Schema("s3", spark_tables.TABLES),
    "hdfs": Schema("hdfs", spark_tables.EVERYWHERE),
    "views": Schema("s3", views.SPARK_VIEWS, views.SPARK_FIRST),
}
BY_TRINO = {
    "s3": Schema("s3", trino_tables.TABLES),
    "hdfs": Schema("hdfs", trino_tables.EVERYWHERE),
    "unreadable": Schema("s3", trino_tables.UNREADABLE),
    "views": Schema("s3", views.TRINO_VIEWS, views.TRINO_FIRST),
}
