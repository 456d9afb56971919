"""The catalog API as its clients use it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import requests

from tests.server.probes import HASTY
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, USERS, Served, eventually, serve
from tests.support.testbed import unique

Json = dict[str, Any]


@dataclass(frozen=True)
class Result:
    values: list[Any]
    """The first column."""
    notices: list[str]

    @property
    def from_snapshot(self) -> bool:
        return any(map(tells_age, self.notices))


def tells_age(notice: str) -> bool:
    return "snapshot" in notice and "ago" in notice


class Api:
    """One user, with one session for their statements."""

    def __init__(self, server: Served, token: str = ADMIN) -> None:
        self.server, self.http = server, server.http(token)
        self.heard: list[str] = []
        """The headers and body of every reply."""
        self.http.client.hooks["response"].append(lambda reply, **_: self.heard.append(f"{reply.headers}{reply.text}"))

    def send(self, route: str, body: object = None) -> requests.Response:
        """`route` is a method and a path under `/api/v1`. Bytes are sent as they are."""
        method, path = route.split(" ", 1)
        return self.http.request(method, f"/api/v1{path}", **{"data" if isinstance(body, bytes) else "json": body})

    def call(self, route: str, body: object = None, status: int = 200) -> Any:  # noqa: ANN401
        reply = self.send(route, body)
        assert reply.status_code == status, reply.text[:2000]
        return reply.json() if reply.content else None

    def refused(self, route: str, body: object, status: int, *phrases: str) -> str:
        """The error's message and hint, which must hold each phrase, in any case."""
        error = self.call(route, body, status)["error"]
        text = f"{error['message']}\n{error.get('hint', '')}"
        assert error["kind"]
        for phrase in phrases:
            assert phrase.lower() in text.lower(), text
        return text

    def run(self, sql: str) -> Result:
        reply = self.http.post(sql)
        assert reply.status_code == 200, reply.text
        return Result([row[0] for row in reply.json()["rows"]], reply.json()["notices"])

    def column(self, sql: str) -> list[Any]:
        return self.run(sql).values

    def ids(self) -> list[str]:
        return sorted(catalog["id"] for catalog in self.call("GET /catalogs"))

    def create(self, definition: Json, **fields: object) -> "Catalog":
        """Leaves the first refresh running."""
        return Catalog(self, self.call("POST /catalogs", {"name": unique("c")} | definition | fields, 201)["id"])

    def register(self, definition: Json, **fields: object) -> "Catalog":
        """Waits for the first snapshot."""
        catalog = self.create(definition, **fields)
        run = catalog.settle()
        assert run["status"] == "succeeded", run
        return catalog


@dataclass
class Catalog:
    api: Api
    id: str

    def __str__(self) -> str:
        """Its name in SQL."""
        return self.id.replace("-", "_")

    @property
    def path(self) -> str:
        return f"/catalogs/{self.id}"

    def get(self) -> Json:
        return self.api.call(f"GET {self.path}")

    def runs(self) -> list[Json]:
        return self.api.call(f"GET {self.path}/refreshes")

    def triggers(self) -> list[str]:
        """Oldest first."""
        return [run["trigger"] for run in reversed(self.runs())]

    def log(self) -> str:
        reply = self.api.send(f"GET {self.path}/log")
        assert reply.status_code == 200, reply.text
        return reply.text

    def edit(self, **fields: object) -> Json:
        """Waits for a refresh that the change starts."""
        edited = self.api.call(f"PATCH {self.path}", fields)
        self.id = edited["id"]
        eventually(lambda: self.get()["status"] != "refreshing")
        return edited

    def refuses(self, fields: Json, status: int, *phrases: str) -> str:
        """The edit must leave the catalog as it was."""
        before = self.get()
        text = self.api.refused(f"PATCH {self.path}", fields, status, *phrases)
        assert self.get() == before
        return text

    def start_refresh(self, *schemas: str) -> Json:
        return self.api.call(f"POST {self.path}/refresh", {"schemas": schemas} if schemas else None, 202)

    def settle(self, runs: int = 1) -> Json:
        """The newest run, once there are so many and none is under way."""
        eventually(lambda: len(self.runs()) >= runs and self.get()["status"] != "refreshing")
        return self.runs()[0]

    def refresh(self, *schemas: str, outcome: str = "succeeded") -> Json:
        before = len(self.runs())
        self.start_refresh(*schemas)
        run = self.settle(before + 1)
        assert run["status"] == outcome, run
        return run

    def delete(self) -> None:
        self.api.call(f"DELETE {self.path}", status=204)

    def schemas(self) -> list[str]:
        return self.api.column(f"SHOW SCHEMAS FROM {self}")

    def tables(self, schema: str = "s") -> list[str]:
        return self.api.column(f"SHOW TABLES FROM {self}.{schema}")

    def columns(self, table: str = "t") -> list[str]:
        listing = f"SELECT column_name FROM {self}.information_schema.columns"
        return self.api.column(f"{listing} WHERE table_name = '{table}' ORDER BY ordinal_position")

    def query(self, table: str = "s.t") -> str:
        return f"SELECT id FROM {self}.{table} ORDER BY id"

    def read(self, table: str = "s.t") -> Result:
        return self.api.run(self.query(table))

    def serves_snapshot(self, values: list[int], table: str = "s.t") -> None:
        result = self.read(table)
        assert (result.values, [tells_age(notice) for notice in result.notices]) == (values, [True])

    def unreadable(self, *phrases: str, table: str = "s.t") -> Json:
        return self.api.http.fails(self.query(table), *phrases)


@contextmanager
def started(lakemoor: Lakemoor, toml: str = "", **environment: str | None) -> Iterator[Api]:
    """A server, as its admin."""
    with serve(lakemoor, USERS + toml + HASTY, environment=environment) as server:
        yield Api(server)


def kill(api: Api) -> None:
    api.server.process.kill()
    api.server.process.wait()


def changes(run: Json) -> Mapping[str, list[str]]:
    """Those that are not empty."""
    return {kind: sorted(names) for kind, names in run["changes"].items() if names}
