"""For `spark-submit`: runs each list of statements in the file `argv[1]`, and writes the answers to `argv[2]`."""

import json
import sys
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession, functions, types

MICROSECONDS = "yyyy-MM-dd HH:mm:ss.SSSSSS"
AS_JSON = {"ignoreNullFields": "false", "timestampFormat": MICROSECONDS, "timestampNTZFormat": MICROSECONDS}
KINDS = {"byte": "tinyint", "short": "smallint", "long": "bigint", "float": "real", "timestamp_ntz": "timestamp"}
KINDS |= {"string": "varchar", "binary": "varbinary"}


def describe(kind: types.DataType, declared: str = "") -> list[Any]:
    """In the form that `answers.py` reads."""
    match kind:
        case types.StructType():
            char = "__CHAR_VARCHAR_TYPE_STRING"
            return ["struct", {each.name: describe(each.dataType, each.metadata.get(char, "")) for each in kind}]
        case types.ArrayType():
            return ["array", describe(kind.elementType)]
        case types.MapType():
            return ["map", describe(kind.keyType), describe(kind.valueType)]
        case types.DecimalType():
            return ["decimal", kind.precision, kind.scale]
    return ["char" if declared.startswith("char") else KINDS.get(kind.typeName(), kind.typeName())]


def rows(result: DataFrame) -> list[Any]:
    lines = result.select(functions.to_json(functions.struct("*"), AS_JSON)).collect()
    return [json.loads(line, parse_float=str) for (line,) in lines]


def answer(spark: SparkSession, statements: list[str]) -> dict[str, Any]:
    try:
        for statement in statements:
            result = spark.sql(statement)
        return {"type": describe(result.schema), "rows": rows(result) if result.columns else []}
    except (PySparkException, Py4JJavaError) as failure:
        return {"error": str(failure)[:2000], "statement": statement}
    finally:
        spark.sql("RESET")


if __name__ == "__main__":
    session = SparkSession.builder.getOrCreate()
    scripts = json.loads(Path(sys.argv[1]).read_text())
    Path(sys.argv[2]).write_text(json.dumps([answer(session, statements) for statements in scripts]))
