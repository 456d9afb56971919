"""Glue and Hive Metastore with Hive tables, partitions and views in them. Both count the partitions they hand out."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import botocore.session
from botocore.validate import ParamValidator
from hive_metastore import ttypes

from tests.support.fake_glue import Call, FakeGlue, authenticate, error
from tests.support.fake_hms import Call as HmsCall
from tests.support.fake_hms import Database, HmsProxy, Proceed, RealClient
from tests.support.hive_tables import DEFAULT_PARTITION, Storage, glue_columns, hms_columns
from tests.support.server import Reply, Request

Partitions = dict[tuple[str, ...], Storage]
Parameters = dict[str, str]

_KEYWORDS = {"key", "end", "order", "from", "group", "table", "values", "select"}
_KEY_TYPES = r"string|date|timestamp|(tiny|small|big)?int|long|decimal.*"


class HiveGlue(FakeGlue):
    """Adds GetPartitions, with the limits that other clients have found. Values are compared as the text they are."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.schema = "s"
        self.use = f"{self.attach()}; USE glue.s"
        self.fetched: list[tuple[str, ...]] = []
        self._partitions: dict[str, Partitions] = defaultdict(dict)
        self._shape = botocore.session.Session().get_service_model("glue").operation_model("GetPartitions").input_shape

    def add_table(self, name: str, storage: Storage, keys: str = "", parameters: Parameters | None = None) -> None:
        entry = {"StorageDescriptor": storage.for_glue(), "PartitionKeys": glue_columns(keys)}
        self.put_table("s", {"Name": name, "TableType": "EXTERNAL_TABLE", "Parameters": parameters or {}} | entry)

    def add_view(self, name: str, columns: str, original: str, expanded: str, parameters: Parameters) -> None:
        entry = {"Name": name, "TableType": "VIRTUAL_VIEW", "StorageDescriptor": {"Columns": glue_columns(columns)}}
        self.put_table(
            "s", entry | {"ViewOriginalText": original, "ViewExpandedText": expanded, "Parameters": parameters}
        )

    def add_partitions(self, table: str, partitions: Partitions) -> None:
        self._partitions[table] |= partitions

    def expressions(self) -> list[str]:
        return [call.body.get("Expression", "") for call in self.received("GetPartitions")]

    def answer(self, request: Request) -> Reply | None:
        if request.headers.get("X-Amz-Target") != "AWSGlue.GetPartitions":
            return super().answer(request)
        call = Call("GetPartitions", json.loads(request.body), authenticate(request, self.accepted))
        self.calls.append(call)
        interceptor = next(self._interceptors[call.operation], lambda _, proceed: proceed())
        return interceptor(call, lambda: self._get_partitions(call))

    def _get_partitions(self, call: Call) -> Reply:
        body, table = call.body, call.body["TableName"]
        if ParamValidator().validate(body, self._shape).has_errors() or body.get("MaxResults", 0) > 1000:
            return error("InvalidInputException", "A parameter is not valid")
        try:
            matches = self._matching(table, body.get("Expression", ""))
        except (ValueError, sqlite3.Error) as failure:
            return error("InvalidInputException", f"Unsupported expression: {failure}")
        segment = body.get("Segment", {"SegmentNumber": 0, "TotalSegments": 1})
        matches = matches[segment["SegmentNumber"] :: segment["TotalSegments"]]
        number, size = int(body.get("NextToken", 0)), body.get("MaxResults", 1000)
        if self.paged:
            page, more = matches[number // 2 : (number + 1) // 2], number + 1 < 2 * len(matches)
        else:
            page, more = matches[number * size : (number + 1) * size], (number + 1) * size < len(matches)
        self.fetched += page
        described = [self._describe(table, values, body.get("ExcludeColumnSchema", False)) for values in page]
        return Reply.json(
            ({"Partitions": described} if page else {}) | ({"NextToken": str(number + 1)} if more else {})
        )

    def _describe(self, table: str, values: tuple[str, ...], without_columns: bool) -> dict[str, Any]:
        storage = self._partitions[table][values].for_glue()
        if without_columns:
            del storage["Columns"]
        return {"Values": values, "DatabaseName": "s", "TableName": table, "StorageDescriptor": storage}

    def _matching(self, table: str, expression: str) -> list[tuple[str, ...]]:
        if not expression:
            return list(self._partitions[table])
        keys = {key["Name"]: key["Type"] for key in self.tables()[table]["PartitionKeys"]}
        named = set(re.findall(r"\w+", re.sub(r"'[^']*'", "", expression).lower())) & set(keys)
        if len(expression) > 2048:
            raise ValueError("it is longer than 2048 characters")
        if named & _KEYWORDS or not all(re.fullmatch(_KEY_TYPES, keys[name]) for name in named):
            raise ValueError(f"one of {named} is a keyword, or of a type that cannot be compared")
        if DEFAULT_PARTITION in expression and any(keys[name] != "string" for name in named):
            raise ValueError(f"For input string: {DEFAULT_PARTITION}")
        with closing(sqlite3.connect(":memory:")) as database:
            database.execute(f"CREATE TABLE p ({', '.join(f'[{key}] TEXT' for key in keys)})")
            database.executemany(f"INSERT INTO p VALUES ({', '.join('?' * len(keys))})", self._partitions[table])
            return database.execute(f"SELECT * FROM p WHERE {expression}").fetchall()


class HiveHms(HmsProxy):
    """The entries are in the real metastore."""

    def __init__(self, database: Database) -> None:
        super().__init__()
        self.schema = database.name
        self.use = database.attach(self.address)

    @property
    def fetched(self) -> list[str]:
        return [name for arguments in self.received("get_partitions_by_names") for name in arguments.names]

    def add_table(self, name: str, storage: Storage, keys: str = "", parameters: Parameters | None = None) -> None:
        entry = {"sd": storage.for_hms(), "partitionKeys": hms_columns(keys), "tableType": "EXTERNAL_TABLE"}
        self._create(ttypes.Table(name, self.schema, parameters={"EXTERNAL": "TRUE"} | (parameters or {}), **entry))

    def add_view(self, name: str, columns: str, original: str, expanded: str, parameters: Parameters) -> None:
        storage = ttypes.StorageDescriptor(hms_columns(columns), serdeInfo=ttypes.SerDeInfo())
        entry = {"viewOriginalText": original, "viewExpandedText": expanded, "tableType": "VIRTUAL_VIEW"}
        self._create(ttypes.Table(name, self.schema, sd=storage, partitionKeys=[], parameters=parameters, **entry))

    def add_partitions(self, table: str, partitions: Partitions) -> None:
        with RealClient() as client:
            client.add_partitions([self._partition(table, *each) for each in partitions.items()])

    def _create(self, table: ttypes.Table) -> None:
        with RealClient() as client:
            client.create_table(table)

    def _partition(self, table: str, values: tuple[str, ...], storage: Storage) -> ttypes.Partition:
        return ttypes.Partition(list(values), self.schema, table, sd=storage.for_hms(), parameters={})


class CrowdedHms(HiveHms):
    """Keeps one table's partitions itself, as the real one takes minutes to add many. Their values need no escaping."""

    def add_partitions(self, table: str, partitions: Partitions) -> None:
        with RealClient() as client:
            keys = [key.name for key in client.get_table(self.schema, table).partitionKeys]
        named = {"/".join(map("=".join, zip(keys, values, strict=True))): values for values in partitions}

        def names(call: HmsCall, _: Proceed) -> list[str]:
            wanted, limit = getattr(call.arguments, "part_vals", []), call.arguments.max_parts
            found = [name for name, values in named.items() if all(map(lambda a, b: a in ("", b), wanted, values))]
            return found if limit < 0 else found[:limit]

        def by_names(call: HmsCall, _: Proceed) -> list[ttypes.Partition]:
            return [self._partition(table, named[name], partitions[named[name]]) for name in call.arguments.names]

        self.intercept("get_partition_names", names)
        self.intercept("get_partition_names_ps", names)
        self.intercept("get_partitions_by_names", by_names)


Metastore = HiveGlue | HiveHms


@contextmanager
def metastore_of(kind: str, folder: Path, hms: type[HiveHms] = HiveHms) -> Iterator[Metastore]:
    """`glue` or `hms`, with an empty schema."""
    if kind == "glue":
        with HiveGlue(folder) as server:
            yield server
    else:
        with Database(folder) as database, hms(database) as server:
            yield server
