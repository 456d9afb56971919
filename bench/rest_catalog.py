"""A read-only Iceberg REST catalog that waits before each reply, and many empty tables for it."""

import asyncio
import json
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import NamedTuple

TABLES_IN_A_SCHEMA = 100
_COLUMNS = 12
# Each Iceberg type, with the name that both engines give it.
_TYPES = (("long", "BIGINT"), ("string", "VARCHAR"), ("date", "DATE"), ("double", "DOUBLE"), ("boolean", "BOOLEAN"))


class Column(NamedTuple):
    name: str
    iceberg_type: str
    sql_type: str


class Table(NamedTuple):
    schema: str
    name: str
    columns: list[Column]


def make_tables(count: int, in_a_schema: int = TABLES_IN_A_SCHEMA) -> list[Table]:
    """In the order of their names. No two have the same columns, so a placeholder or a mix-up shows."""
    return [
        Table(
            f"schema_{number // in_a_schema:05}",
            f"table_{number:07}",
            [Column(f"c{number}_{n}", *_TYPES[(number + n) % len(_TYPES)]) for n in range(_COLUMNS)],
        )
        for number in range(count)
    ]


@dataclass
class RestCatalog:
    replies: Mapping[bytes, bytes]
    """By path. They are prepared, so that the server is not what gets measured."""
    latency: float
    url: str = ""
    requests: int = 0

    async def converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                method, target, headers = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)
                self.requests += 1
                await asyncio.sleep(self.latency)
                await self.answer(method, target, headers, writer)
        writer.close()

    async def answer(self, method: bytes, target: bytes, headers: bytes, writer: asyncio.StreamWriter) -> None:
        path, _, query = target.partition(b"?")
        reply = _NO_NAMESPACES if b"parent=" in query else self.replies.get(path, _NOT_FOUND)
        writer.write(reply[: reply.index(b"\r\n\r\n") + 4] if method == b"HEAD" else reply)


def serve(tables: list[Table], latency: float) -> AbstractContextManager[RestCatalog]:
    replies = prepare({(table.schema, table.name): _load_result(table) for table in tables})
    return listening(RestCatalog(replies, latency))


@contextmanager
def listening(catalog: RestCatalog) -> Iterator[RestCatalog]:
    """On loopback, in a thread of its own."""
    stop = asyncio.Event()
    with asyncio.Runner() as runner:
        server = runner.run(asyncio.start_server(catalog.converse, "127.0.0.1", 0, backlog=1024))
        catalog.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        thread = threading.Thread(target=runner.run, args=(stop.wait(),))
        thread.start()
        try:
            yield catalog
        finally:
            runner.get_loop().call_soon_threadsafe(stop.set)
            thread.join()
            server.close()


def prepare(tables: Mapping[tuple[str, str], object]) -> dict[bytes, bytes]:
    """The replies, given the result of loading each table, by its schema and name."""
    identifiers: dict[str, list[object]] = {}
    bodies: dict[str, object] = {"config": {"defaults": {}, "overrides": {}}}
    for (schema, name), result in tables.items():
        identifiers.setdefault(schema, []).append({"namespace": [schema], "name": name})
        bodies[f"namespaces/{schema}/tables/{name}"] = result
    bodies["namespaces"] = {"namespaces": [[schema] for schema in identifiers]}
    for schema, listed in identifiers.items():
        bodies[f"namespaces/{schema}"] = {"namespace": [schema], "properties": {}}
        bodies[f"namespaces/{schema}/tables"] = {"identifiers": listed}
    return {f"/v1/{path}".encode(): _reply("200 OK", body) for path, body in bodies.items()}


def _load_result(table: Table) -> object:
    location = f"file:///nowhere/{table.schema}/{table.name}"
    fields = [
        {"id": number, "name": column.name, "required": False, "type": column.iceberg_type}
        for number, column in enumerate(table.columns, 1)
    ]
    metadata = {
        "format-version": 2,
        "table-uuid": str(uuid.uuid5(uuid.NAMESPACE_URL, location)),
        "location": location,
        "last-sequence-number": 0,
        "last-updated-ms": 1_700_000_000_000,
        "last-column-id": len(fields),
        "current-schema-id": 0,
        "schemas": [{"type": "struct", "schema-id": 0, "fields": fields}],
        "default-spec-id": 0,
        "partition-specs": [{"spec-id": 0, "fields": []}],
        "last-partition-id": 999,
        "default-sort-order-id": 0,
        "sort-orders": [{"order-id": 0, "fields": []}],
        "properties": {},
        "snapshots": [],
    }
    return {"metadata-location": f"{location}/metadata/00000.metadata.json", "metadata": metadata, "config": {}}


def _reply(status: str, body: object) -> bytes:
    text = json.dumps(body)
    return f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


_NO_NAMESPACES = _reply("200 OK", {"namespaces": []})
_NOT_FOUND = _reply("404 Not Found", {"error": {"message": "not found", "type": "NoSuchTableException", "code": 404}})
