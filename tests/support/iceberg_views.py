"""Iceberg views, written from the specification, in a SQLite catalog and in a REST one."""

import json
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any

from tests.support.fake_rest import READS, FakeRest, Name, error
from tests.support.lake import Lake
from tests.support.server import Reply, Request

Json = dict[str, Any]

_VIEWS = "/v1/{prefix}/namespaces/{namespace}/views"


def view_metadata(
    texts: dict[str, str], columns: dict[str, str], catalog: str | None = None, schema: str = "s"
) -> Json:
    """`texts` is by dialect. The current version stands between an older one and one that was rolled back."""
    others = {"spark": "SELECT 'not the current version'"}
    versions = [
        {
            "version-id": number,
            "schema-id": 1 if number == 2 else 0,
            "timestamp-ms": number,
            "summary": {},
            "default-namespace": [schema],
            "representations": [{"type": "sql", "dialect": dialect, "sql": sql} for dialect, sql in each.items()],
        }
        | ({"default-catalog": catalog} if catalog else {})
        for number, each in enumerate([others, texts, others], 1)
    ]
    schemas = [
        {
            "schema-id": number,
            "type": "struct",
            "fields": [
                {"id": place, "name": name, "type": kind, "required": False}
                for place, (name, kind) in enumerate(each.items(), 1)
            ],
        }
        for number, each in enumerate([{"other": "string"}, columns])
    ]
    return {
        "view-uuid": str(uuid.uuid4()),
        "format-version": 1,
        "location": "file:///unused",
        "current-version-id": 2,
        "versions": versions,
        "version-log": [{"timestamp-ms": at, "version-id": number} for at, number in enumerate([1, 2, 3, 2])],
        "schemas": schemas,
    }


def view_file(folder: Path, metadata: Json) -> str:
    file = folder / f"{metadata['view-uuid']}.metadata.json"
    file.write_text(json.dumps(metadata))
    return f"file://{file}"


class SqliteViews(Lake):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.use = f"ATTACH '{folder}' AS c (TYPE sqlite)"

    def put_view(self, name: str, metadata: Json) -> None:
        columns = "catalog_name, table_namespace, table_name, metadata_location, iceberg_type"
        with closing(sqlite3.connect(self.folder / "catalog.db")) as database, database:
            if "iceberg_type" not in {row[1] for row in database.execute("PRAGMA table_info(iceberg_tables)")}:
                database.execute("ALTER TABLE iceberg_tables ADD COLUMN iceberg_type VARCHAR(5)")
            insert = f"REPLACE INTO iceberg_tables ({columns}) VALUES ('default', 's', ?, ?, 'VIEW')"
            database.execute(insert, (name, view_file(self.folder, metadata)))


class RestViews(FakeRest):
    def __init__(self, folder: Path, **storage: str) -> None:
        super().__init__(folder, **storage)
        self.use = f"ATTACH '{self.url}' AS c (TYPE iceberg_rest)"
        self._views: dict[Name, Json] = {}
        self.offer(*READS)
        self.offer_views()

    def offer_views(self) -> None:
        self.config["endpoints"] += [f"GET {_VIEWS}", f"GET {_VIEWS}/{{view}}"]

    def put_view(self, name: str, metadata: Json) -> None:
        self._views["s", name] = metadata

    def _routes(self) -> dict[str, str]:
        return super()._routes() | {"list_views": f"GET {_VIEWS}", "load_view": f"GET {_VIEWS}/{{table}}"}

    def _list_views(self, request: Request, namespace: Name) -> Reply:
        names = [{"namespace": namespace, "name": name[-1]} for name in sorted(self._views) if name[:-1] == namespace]
        return self._page(request, "identifiers", names)

    def _load_view(self, _: Request, name: Name) -> Reply:
        if name not in self._views:
            return error(404, "NoSuchViewException", f"View does not exist: {'.'.join(name)}")
        return Reply.json({"metadata-location": "file:///unused/v.metadata.json", "metadata": self._views[name]})
