"""Has Spark or Trino run scripts in the real metastore, and keeps what the last statement of each answered."""

import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tests.support.answers import Answer
from tests.support.testbed import setting, unique
from tests.support.trino import running_trino

Script = list[str]
"""Statements of one session. `<t>` stands for the script's name, `<s>` for its schema and `<root>` for its folder."""

_SMALL_DATA = ["codegen.wholeStage=false", "codegen.factoryMode=NO_CODEGEN", "adaptive.enabled=false"]
_SMALL_DATA += ["leafNodeDefaultParallelism=1", "shuffle.partitions=1"]


@dataclass(frozen=True)
class Schema:
    store: str
    """`s3` or `hdfs`."""
    scripts: dict[str, Script]
    """They may run in any order."""
    first: Script = field(default_factory=list)


@dataclass(frozen=True)
class Engine:
    s3: str
    create_schema: str
    start_session: Script
    run: Callable[[list[Script], list[Script], Path], list[dict[str, Any]]]
    """Runs two batches, one after the other, and gives all their answers."""

    def write(self, schemas: dict[str, Schema], scratch: Path) -> dict[str, dict[str, Answer]]:
        """Starts the engine once. With `LAKEMOOR_FIXTURES`, only for the schemas that no earlier run has written."""
        folder = Path(os.environ.get("LAKEMOOR_FIXTURES", scratch))
        records = {key: folder / hashlib.sha256(repr(each).encode()).hexdigest() for key, each in schemas.items()}
        if missing := {file: schemas[key] for key, file in records.items() if not file.exists()}:
            self._record(missing, scratch)
        return {key: _load(file) for key, file in records.items()}

    def _record(self, schemas: dict[Path, Schema], scratch: Path) -> None:
        names = {file: unique("written") for file in schemas}
        first, rest = [], []
        for file, schema in schemas.items():
            first.append(self._fill([self.create_schema, *self.start_session, *schema.first], schema, names[file], ""))
            for name, script in schema.scripts.items():
                rest.append(self._fill([*self.start_session, *script], schema, names[file], name))
        answers = self.run(first, rest, scratch)
        # A script's last statement may fail: that is its answer.
        queries = [None] * len(first) + [script[-1] for script in rest]
        broken = [each for each, query in zip(answers, queries, strict=True) if each.get("statement", query) != query]
        remaining = iter(answers[len(first) :])
        for file, schema in schemas.items():
            file.write_text(json.dumps([names[file], {name: next(remaining) for name in schema.scripts}]))
        assert not broken, json.dumps(broken, indent=1)

    def _fill(self, script: Script, schema: Schema, schema_name: str, name: str) -> Script:
        root = f"{self.s3 if schema.store == 's3' else setting('HDFS')}/{schema_name}"
        return [each.replace("<t>", name).replace("<s>", schema_name).replace("<root>", root) for each in script]


def _load(record: Path) -> dict[str, Answer]:
    schema, replies = json.loads(record.read_text())
    return {name: Answer(schema, reply) for name, reply in replies.items()}


def _run_spark(first: list[Script], rest: list[Script], scratch: Path) -> list[dict[str, Any]]:
    scripts, answers, log = scratch / "scripts.json", scratch / "answers.json", scratch / "spark.log"
    scripts.write_text(json.dumps(first + rest))
    driver = Path(__file__).with_name("spark_driver.py")
    command = [
        f"{os.environ['SPARK_HOME']}/bin/spark-submit",
        *(f"--conf=spark.sql.{each}" for each in _SMALL_DATA),
        driver,
        scripts,
        answers,
    ]
    with log.open("w") as output:
        environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
        done = subprocess.run(command, cwd=scratch, env=environment, stdout=output, stderr=output, check=False)
    assert done.returncode == 0, log.read_text()[-3000:]
    return json.loads(answers.read_text())


def _run_trino(first: list[Script], rest: list[Script], _: Path) -> list[dict[str, Any]]:
    with running_trino() as trino, ThreadPoolExecutor(3) as sessions:
        return [*map(trino.answer, first), *sessions.map(trino.answer, rest)]


SPARK = Engine("s3a://lake", "CREATE SCHEMA <s> LOCATION '<root>'", ["USE <s>"], _run_spark)
TRINO = Engine(
    "s3://lake",
    "CREATE SCHEMA hive.<s> WITH (location = '<root>')",
    ["USE hive.<s>", "SET SESSION hive.timestamp_precision = 'MICROSECONDS'"],
    _run_trino,
)
