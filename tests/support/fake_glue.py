"""An AWS Glue Data Catalog that checks signatures and versions, pages, and keeps a catalog per account and region."""

import itertools
import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import botocore.session
from botocore.model import ServiceModel
from botocore.validate import ParamValidator
from pyiceberg.catalog.glue import GlueCatalog

from tests.support.server import Reply, Request, Server
from tests.support.sigv4 import BadSignature, Signer, verify

ACCOUNT, REGION = "111111111111", "eu-west-1"

Json = dict[str, Any]


@dataclass(frozen=True)
class Keys:
    id: str
    secret: str
    token: str | None = None

    @property
    def options(self) -> str:
        """As an `aws` secret takes them."""
        pair = f"ACCESS_KEY_ID '{self.id}', SECRET_ACCESS_KEY '{self.secret}'"
        return f"{pair}, SESSION_TOKEN '{self.token}'" if self.token else pair

    @property
    def environment(self) -> dict[str, str]:
        pair = {"AWS_ACCESS_KEY_ID": self.id, "AWS_SECRET_ACCESS_KEY": self.secret}
        return pair | ({"AWS_SESSION_TOKEN": self.token} if self.token else {})


USER = Keys("AKIAUSER", "secret-of-the-user")
_OTHER_WRITER = Keys("AKIAPYICEBERG", "secret-of-pyiceberg")


def authenticate(request: Request, accepted: list[Keys]) -> Signer:
    """Checks the signature, and the session token that goes with the key."""
    signer = verify(request, {keys.id: keys.secret for keys in accepted})
    if (signer.key, request.headers.get("X-Amz-Security-Token")) not in {(keys.id, keys.token) for keys in accepted}:
        raise BadSignature("The security token included in the request is invalid")
    return signer


@dataclass(frozen=True)
class Call:
    operation: str
    body: Json
    signer: Signer

    @property
    def catalog(self) -> tuple[str, str]:
        return self.body.get("CatalogId", ACCOUNT), self.signer.region


Proceed = Callable[[], Reply]
Interceptor = Callable[[Call, Proceed], Reply | None]


def error(kind: str, message: str, status: int = 400) -> Reply:
    return Reply.json({"__type": kind, "Message": message}, status)


def refuse(kind: str, message: str, status: int = 400) -> Interceptor:
    return lambda *_: error(kind, message, status)


class _Refusal(Exception):
    """Holds the arguments of `error`."""


class FakeGlue(Server):
    """Holds the empty database `s`. What pyiceberg does through `catalog` is neither recorded nor intercepted."""

    def __init__(self, folder: Path, **storage: str) -> None:
        super().__init__()
        self.warehouse = f"file://{folder}/warehouse"
        self.accepted = [USER, _OTHER_WRITER]
        self.calls: list[Call] = []
        self.paged = False
        """Lists one item a page, with an empty page before each."""
        self._storage = storage
        self._databases: dict[tuple[str, str], dict[str, Json]] = defaultdict(dict)
        self._tables: dict[tuple[str, str, str], dict[str, Json]] = defaultdict(dict)
        self._interceptors: dict[str, Iterator[Interceptor]] = defaultdict(lambda: iter(()))
        self._versions = itertools.count(1)
        self._changing = threading.Lock()
        self.put_database({"Name": "s"})

    @cached_property
    def catalog(self) -> GlueCatalog:
        return self.catalog_of(ACCOUNT, REGION)

    def catalog_of(self, account: str, region: str) -> GlueCatalog:
        properties = {
            "glue.id": account,
            "glue.region": region,
            "glue.endpoint": self.url,
            "glue.access-key-id": _OTHER_WRITER.id,
            "glue.secret-access-key": _OTHER_WRITER.secret,
            "warehouse": f"{self.warehouse}/{account}/{region}",
        }
        return GlueCatalog("glue", **properties, **self._storage)

    def attach(self, *options: str, keys: Keys | None = USER, region: str | None = REGION) -> str:
        given = ["TYPE glue", f"ENDPOINT_URL '{self.url}'", *options]
        if region:
            given.append(f"REGION '{region}'")
        if keys:
            given.append(f"AWS_GLUE_ACCESS_KEY '{keys.id}', AWS_GLUE_SECRET_KEY '{keys.secret}'")
        if keys and keys.token:
            given.append(f"AWS_GLUE_SESSION_TOKEN '{keys.token}'")
        return f"ATTACH '' AS glue ({', '.join(given)})"

    def put_database(self, database: Json, account: str = ACCOUNT, region: str = REGION) -> None:
        self._databases[account, region][database["Name"]] = database | {"CatalogId": account}

    def put_table(self, database: str, table: Json, account: str = ACCOUNT, region: str = REGION) -> None:
        added = {"CatalogId": account, "DatabaseName": database, "VersionId": str(next(self._versions))}
        self._tables[account, region, database][table["Name"]] = table | added | {"CreateTime": 1.7e9}

    def tables(self, database: str = "s") -> dict[str, Json]:
        return self._tables[ACCOUNT, REGION, database]

    def intercept(self, operation: str, interceptor: Interceptor, times: int | None = None) -> None:
        self._interceptors[operation] = itertools.repeat(interceptor) if times is None else iter([interceptor] * times)

    def received(self, operation: str) -> list[Call]:
        return [call for call in self.calls if call.operation == operation]

    def signing_keys(self) -> set[str]:
        return {call.signer.key for call in self.calls}

    def answer(self, request: Request) -> Reply | None:
        operation = request.headers.get("X-Amz-Target", "").removeprefix("AWSGlue.")
        if operation not in _OPERATIONS or request.headers["Content-Type"] != "application/x-amz-json-1.1":
            return Reply(404, b"<UnknownOperationException/>")
        try:
            call = Call(operation, json.loads(request.body), authenticate(request, self.accepted))
        except BadSignature as failure:
            return error("InvalidSignatureException", str(failure))
        if call.signer.service != "glue":
            return error("InvalidSignatureException", "Credential should be scoped to correct service: 'glue'.")
        mistakes = ParamValidator().validate(call.body, _model().operation_model(operation).input_shape)
        if mistakes.has_errors() or call.body.get("MaxResults", 0) > 100:
            return error("InvalidInputException", mistakes.generate_report() or "MaxResults is too large")

        def proceed() -> Reply:
            try:
                with self._changing:
                    return Reply.json(getattr(self, f"_{botocore.xform_name(operation)}")(call) or {})
            except _Refusal as refusal:
                return error(*refusal.args)

        if call.signer.key == _OTHER_WRITER.id:
            return proceed()
        self.calls.append(call)
        interceptor = next(self._interceptors[operation], None)
        return interceptor(call, proceed) if interceptor else proceed()

    def _get_databases(self, call: Call) -> Json:
        return self._page(call, "DatabaseList", self._databases[call.catalog])

    def _get_database(self, call: Call) -> Json:
        return {"Database": _find(self._databases[call.catalog], call.body["Name"])}

    def _create_database(self, call: Call) -> None:
        _check_free(self._databases[call.catalog], call.body["DatabaseInput"]["Name"])
        self.put_database(call.body["DatabaseInput"], *call.catalog)

    def _delete_database(self, call: Call) -> None:
        # Glue does not ask whether it is empty.
        name = _find(self._databases[call.catalog], call.body["Name"])["Name"]
        del self._databases[call.catalog][name]
        self._tables.pop((*call.catalog, name), None)

    def _get_tables(self, call: Call) -> Json:
        return self._page(call, "TableList", self._tables_of(call))

    def _get_table(self, call: Call) -> Json:
        return {"Table": _find(self._tables_of(call), call.body["Name"])}

    def _create_table(self, call: Call) -> None:
        _check_free(self._tables_of(call), call.body["TableInput"]["Name"])
        self.put_table(call.body["DatabaseName"], call.body["TableInput"], *call.catalog)

    def _update_table(self, call: Call) -> None:
        version = _find(self._tables_of(call), call.body["TableInput"]["Name"])["VersionId"]
        if call.body.get("VersionId", version) != version:
            raise _Refusal("ConcurrentModificationException", "Update table failed due to concurrent modifications.")
        self.put_table(call.body["DatabaseName"], call.body["TableInput"], *call.catalog)

    def _delete_table(self, call: Call) -> None:
        tables = self._tables_of(call)
        del tables[_find(tables, call.body["Name"])["Name"]]

    def _tables_of(self, call: Call) -> dict[str, Json]:
        database = _find(self._databases[call.catalog], call.body["DatabaseName"])
        return self._tables[*call.catalog, database["Name"]]

    def _page(self, call: Call, key: str, by_name: dict[str, Json]) -> Json:
        items = [by_name[name] for name in sorted(by_name)]
        size = 1 if self.paged else call.body.get("MaxResults", 100)
        pages = [items[start : start + size] for start in range(0, len(items), size)] or [[]]
        if self.paged:
            pages = [each for page in pages for each in ([], page)]
        number = int(call.body.get("NextToken", 0))
        return {key: pages[number]} | ({"NextToken": str(number + 1)} if number + 1 < len(pages) else {})


_OPERATIONS = {
    *("GetDatabases", "GetDatabase", "CreateDatabase", "DeleteDatabase"),
    *("GetTables", "GetTable", "CreateTable", "UpdateTable", "DeleteTable"),
}


@cache
def _model() -> ServiceModel:
    return botocore.session.Session().get_service_model("glue")


def _find(by_name: dict[str, Json], name: str) -> Json:
    if name.lower() not in by_name:
        raise _Refusal("EntityNotFoundException", f"{name} not found.")
    return by_name[name.lower()]


def _check_free(by_name: dict[str, Json], name: str) -> None:
    if name.lower() in by_name:
        raise _Refusal("AlreadyExistsException", f"{name} already exists.")
