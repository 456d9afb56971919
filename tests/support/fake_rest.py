"""An Iceberg REST catalog over pyiceberg's SQLite one, for the parts of the protocol that the real server lacks."""

import hashlib
import itertools
import json
import re
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyiceberg import exceptions
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableRequest, Table

from tests.support.lake import open_catalog
from tests.support.server import Reply, Request, Server

Proceed = Callable[[], Reply]
Interceptor = Callable[[Request, Proceed], Reply | None]
Name = tuple[str, ...]

_NAMESPACES = "/v1/{prefix}/namespaces"
_TABLE = _NAMESPACES + "/{namespace}/tables/{table}"
_ENDPOINTS = {
    "get_config": "GET /v1/config",
    "grant_token": "POST /v1/oauth/tokens",
    "list_namespaces": f"GET {_NAMESPACES}",
    "create_namespace": f"POST {_NAMESPACES}",
    "load_namespace": f"GET {_NAMESPACES}/{{namespace}}",
    "drop_namespace": f"DELETE {_NAMESPACES}/{{namespace}}",
    "list_tables": f"GET {_NAMESPACES}/{{namespace}}/tables",
    "create_table": f"POST {_NAMESPACES}/{{namespace}}/tables",
    "load_table": f"GET {_TABLE}",
    "commit": f"POST {_TABLE}",
    "drop_table": f"DELETE {_TABLE}",
    "load_credentials": f"GET {_TABLE}/credentials",
    # These have no answer until a test intercepts them.
    "sign": f"POST {_TABLE}/sign",
    "plan": f"POST {_TABLE}/plan",
    "poll_plan": f"GET {_TABLE}/plan/{{plan-id}}",
    "cancel_plan": f"DELETE {_TABLE}/plan/{{plan-id}}",
    "fetch_tasks": f"POST {_TABLE}/tasks",
}
READS = ("list_namespaces", "load_namespace", "list_tables", "load_table")
WRITES = ("create_namespace", "drop_namespace", "create_table", "commit", "drop_table")
_FAILURES = {
    exceptions.NoSuchNamespaceError: (404, "NoSuchNamespaceException"),
    exceptions.NoSuchTableError: (404, "NoSuchTableException"),
    exceptions.NamespaceAlreadyExistsError: (409, "AlreadyExistsException"),
    exceptions.TableAlreadyExistsError: (409, "AlreadyExistsException"),
    exceptions.NamespaceNotEmptyError: (409, "NamespaceNotEmptyException"),
    exceptions.CommitFailedException: (409, "CommitFailedException"),
}


def error(status: int, kind: str, message: str, **headers: str) -> Reply:
    return Reply.json({"error": {"message": message, "type": kind, "code": status}}, status, **headers)


def refuse(status: int, kind: str, message: str, **headers: str) -> Interceptor:
    return lambda *_: error(status, kind, message, **headers)


def sparse_page(items: list[Any], token: str) -> tuple[list[Any], str | None]:
    """The page for `token` and the next token. A page holds one item, and an empty page comes before each."""
    pages = [page for item in items for page in ([], [item])] or [[]]
    number = int(token.rpartition("=")[2] or 0)
    # The token needs escaping, as base64 ones do.
    return pages[number], f"a+b/&page={number + 1}" if number + 1 < len(pages) else None


class FakeRest(Server):
    """Holds the empty schema `s`. Tests set the public attributes, and write tables through `catalog`."""

    def __init__(self, folder: Path, **storage: str) -> None:
        super().__init__()
        self.catalog = open_catalog(folder, **storage)
        self.catalog.create_namespace("s")
        self.requests: list[tuple[str, Request]] = []
        self.base = ""
        """The path before `/v1`."""
        self.prefix = ""
        self.separator = "\x1f"
        self.config: dict[str, Any] = {"defaults": {}, "overrides": {}}
        self.paged = False
        """Lists one item a page, with an empty page before each."""
        self.etags = False
        self.tokens: set[str] | None = None
        """The bearer tokens that are accepted; `None` asks for none."""
        self.access: Callable[[Request], dict[str, Any]] = lambda _: {}
        """Gives `config` and `storage-credentials` for a table."""
        self._interceptors: dict[str, Iterator[Interceptor]] = defaultdict(lambda: iter(()))
        self._grants = itertools.count(1)
        self._writing = threading.Lock()

    def attach(self, *options: str) -> str:
        return f"ATTACH '{self.url}' AS fake ({', '.join(['TYPE iceberg_rest', *options])})"

    def intercept(self, operation: str, interceptor: Interceptor, times: int | None = None) -> None:
        self._interceptors[operation] = itertools.repeat(interceptor) if times is None else iter([interceptor] * times)

    def offer(self, *operations: str) -> None:
        """Sets the `endpoints` of the configuration."""
        self.config["endpoints"] = [_ENDPOINTS[operation] for operation in operations]

    def offer_credentials_endpoint(self) -> None:
        self.offer(*READS, *WRITES, "load_credentials")

    def counts(self) -> Counter[str]:
        return Counter(operation for operation, _ in self.requests)

    def received(self, operation: str) -> list[Request]:
        return [request for name, request in self.requests if name == operation]

    def answer(self, request: Request) -> Reply | None:
        operation, names = self._route(request)
        self.requests.append((operation, request))
        if refusal := self._refusal(operation, request):
            return refusal

        def proceed() -> Reply:
            try:
                return getattr(self, f"_{operation}", self._unknown)(request, *names)
            except tuple(_FAILURES) as failure:
                return error(*_FAILURES[type(failure)], str(failure))

        interceptor = next(self._interceptors[operation], None)
        return interceptor(request, proceed) if interceptor else proceed()

    def _refusal(self, operation: str, request: Request) -> Reply | None:
        """The reply to a request that is not admitted."""
        bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.tokens is not None and operation != "grant_token" and bearer not in self.tokens:
            return error(401, "NotAuthorizedException", f"the token {bearer} is not valid")
        return None

    def _routes(self) -> dict[str, str]:
        """The method and the whole path of each operation."""
        return {operation: endpoint.replace(" ", f" {self.base}") for operation, endpoint in _ENDPOINTS.items()}

    def _route(self, request: Request) -> tuple[str, list[Name]]:
        """The operation, and the identifier in its path if it has one."""
        for operation, route in self._routes().items():
            pattern = re.escape(route.replace("/{prefix}", self.prefix and f"/{self.prefix}"))
            pattern = re.sub(r"\\{(namespace|table)\\}", "([^/]+)", pattern).replace(re.escape("{plan-id}"), "[^/]+")
            if found := re.fullmatch(pattern, f"{request.method} {request.path}"):
                identifier = tuple(level for part in found.groups() for level in unquote(part).split(self.separator))
                return operation, [identifier] if identifier else []
        return "unknown", []

    def _unknown(self, *_: object) -> Reply:
        return Reply(404, b"<html>no such page</html>")

    def _get_config(self, _: Request) -> Reply:
        return Reply.json(self.config)

    def _grant_token(self, _: Request) -> Reply:
        token = f"granted-token-{next(self._grants)}"
        self.tokens = {*(self.tokens or ()), token}
        return Reply.json({"access_token": token, "token_type": "bearer", "expires_in": 3600})

    def _list_namespaces(self, request: Request) -> Reply:
        parent = request.query.get("parent")
        below = self.catalog.list_namespaces(tuple(parent.split(self.separator)) if parent else ())
        return self._page(request, "namespaces", sorted(below))

    def _list_tables(self, request: Request, namespace: Name) -> Reply:
        tables = sorted(self.catalog.list_tables(namespace))
        return self._page(request, "identifiers", [{"namespace": name[:-1], "name": name[-1]} for name in tables])

    def _page(self, request: Request, key: str, items: list[Any]) -> Reply:
        if not (self.paged and items and "pageToken" in request.query):
            return Reply.json({key: items})
        page, token = sparse_page(items, request.query["pageToken"])
        return Reply.json({key: page, "next-page-token": token})

    def _create_namespace(self, request: Request) -> Reply:
        body = json.loads(request.body)
        self.catalog.create_namespace(tuple(body["namespace"]), body.get("properties", {}))
        return Reply.json(body)

    def _load_namespace(self, _: Request, namespace: Name) -> Reply:
        return Reply.json({"namespace": namespace, "properties": self.catalog.load_namespace_properties(namespace)})

    def _drop_namespace(self, _: Request, namespace: Name) -> Reply:
        self.catalog.drop_namespace(namespace)
        return Reply(204)

    def _create_table(self, request: Request, namespace: Name) -> Reply:
        body = json.loads(request.body)
        definition = {
            "identifier": (*namespace, body["name"]),
            "schema": Schema.model_validate(body["schema"]),
            "location": body.get("location") or self._new_location(),
            "partition_spec": _partition_spec(body.get("partition-spec") or {"fields": []}),
            "properties": body.get("properties", {}),
        }
        if body.get("stage-create"):
            staged = self.catalog.create_table_transaction(**definition).table_metadata
            return Reply.json({"metadata": json.loads(staged.model_dump_json()), **self.access(request)})
        return self._describe(request, self.catalog.create_table(**definition))

    def _new_location(self) -> str | None:
        """`None` names the folder after the table."""
        return None

    def _load_table(self, request: Request, name: Name) -> Reply:
        table = self.catalog.load_table(name)
        if not self.etags:
            return self._describe(request, table)
        etag = f'"{hashlib.sha256(table.metadata_location.encode()).hexdigest()}"'
        if request.headers.get("If-None-Match") == etag:
            return Reply(304)
        return self._describe(request, table, ETag=etag)

    def _load_credentials(self, request: Request, _: Name) -> Reply:
        return Reply.json({"storage-credentials": self.access(request)["storage-credentials"]})

    def _commit(self, request: Request, name: Name) -> Reply:
        change = CommitTableRequest.model_validate_json(request.body)
        # pyiceberg takes only the name from this table, and loads the current state itself.
        named = Table(name, metadata=None, metadata_location="", io=None, catalog=self.catalog)
        with self._writing:
            committed = self.catalog.commit_table(named, change.requirements, change.updates)
        return Reply.json(json.loads(committed.model_dump_json()))

    def _drop_table(self, request: Request, name: Name) -> Reply:
        purge = request.query.get("purgeRequested") == "true"
        (self.catalog.purge_table if purge else self.catalog.drop_table)(name)
        return Reply(204)

    def _describe(self, request: Request, table: Table, **headers: str) -> Reply:
        metadata = json.loads(table.metadata.model_dump_json())
        body = {"metadata-location": table.metadata_location, "metadata": metadata, **self.access(request)}
        return Reply.json(body, **headers)


def _partition_spec(spec: dict[str, Any]) -> PartitionSpec:
    # Field ids are optional in a request.
    fields = [field | {"field-id": field.get("field-id") or 1000 + n} for n, field in enumerate(spec["fields"])]
    return PartitionSpec.model_validate({"spec-id": 0, "fields": fields})
