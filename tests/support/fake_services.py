"""The hosted catalogs that cannot run here, as their specifications and documentation describe them.

Each holds the empty schema `s` and takes writes. To attach one: add `environment` to the binary's, create a secret
from `secret`, and attach `location` with `TYPE kind`, `options` and that secret. `statements()` gives that SQL.
"""

import json
import re
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pyiceberg.exceptions import NoSuchNamespaceError

from tests.support import sigv4
from tests.support.fake_rest import READS, WRITES, FakeRest, Name, error, sparse_page
from tests.support.server import Reply, Request

CLIENT = {"CLIENT_ID": "app", "CLIENT_SECRET": "client-secret"}


def sql_options(options: dict[str, str | None]) -> str:
    """As `ATTACH` and `CREATE SECRET` take them. `None` leaves a key out."""
    quoted = {key: value if key in ("TYPE", "SECRET") else f"'{value}'" for key, value in options.items()}
    return ", ".join(f"{key} {quoted[key]}" for key, value in options.items() if value is not None)


class FakeService(FakeRest):
    kind: str
    location: str
    options: dict[str, str]
    secret: dict[str, str]

    def __init__(self, folder: Path, **storage: str) -> None:
        super().__init__(folder, **storage)
        self.environment: dict[str, str] = {}
        self.tokens = set()

    def attach(self, *options: str) -> str:
        """Needs the secret `login`."""
        own = sql_options({"TYPE": self.kind, "SECRET": "login", **self.options})
        return f"ATTACH '{self.location}' AS fake ({', '.join([own, *options])})"

    def statements(self, *options: str) -> list[str]:
        """They create the secret `login`, and attach the catalog `fake`."""
        return [f"CREATE SECRET login ({sql_options(self.secret)})", self.attach(*options)]

    def _use_prefix(self, prefix: str) -> None:
        self.prefix = self.config["overrides"]["prefix"] = prefix

    def _grant_token(self, request: Request) -> Reply:
        form = request.form
        if (form.get("client_id"), form.get("client_secret")) != tuple(CLIENT.values()):
            return Reply.json({"error": "invalid_client", "error_description": "The client is not known"}, 401)
        if form.get("grant_type") != "client_credentials":
            return Reply.json({"error": "unsupported_grant_type"}, 400)
        if not self._is_scope(form.get("scope", "")):
            return Reply.json({"error": "invalid_scope", "error_description": "The scope is invalid"}, 400)
        return super()._grant_token(request)

    def _is_scope(self, scope: str) -> bool:
        raise NotImplementedError


class FakePolaris(FakeService):
    kind = "polaris"
    GENERIC_TABLES = "polaris/v1/{prefix}/namespaces/{namespace}/generic-tables"

    def __init__(self, folder: Path, **storage: str) -> None:
        super().__init__(folder, **storage)
        self.location = self.url
        self.options = {"WAREHOUSE": "sales", "REALM": "north"}
        self.secret = {"TYPE": "oauth2", **CLIENT}
        self.generic_tables: dict[Name, str] = {}
        """The format of each table that is not Iceberg."""
        self.base = "/api/catalog"
        self._use_prefix("sales")
        self.config["overrides"]["namespace-separator"] = "%1F"
        self.offer(*READS, *WRITES, "load_credentials")
        self.config["endpoints"] += [f"GET {self.GENERIC_TABLES}", f"GET {self.GENERIC_TABLES}/{{generic-table}}"]

    def _routes(self) -> dict[str, str]:
        generic = f"GET {self.base}/{self.GENERIC_TABLES}"
        return super()._routes() | {"list_generic_tables": generic, "load_generic_table": f"{generic}/{{table}}"}

    def _refusal(self, operation: str, request: Request) -> Reply | None:
        if request.headers.get("Polaris-Realm") != "north":
            return error(404, "MissingOrInvalidRealm", "Missing or invalid realm")
        return super()._refusal(operation, request)

    def _is_scope(self, scope: str) -> bool:
        return all(entry.startswith("PRINCIPAL_ROLE:") for entry in scope.split(" "))

    def _get_config(self, request: Request) -> Reply:
        if not (warehouse := request.query.get("warehouse")):
            return error(400, "BadRequestException", "Please specify a warehouse")
        if warehouse != self.prefix:
            return error(404, "NotFoundException", f"Unable to find warehouse {warehouse}")
        return super()._get_config(request)

    def _list_generic_tables(self, request: Request, namespace: Name) -> Reply:
        self.catalog.load_namespace_properties(namespace)
        names = [name[-1] for name in sorted(self.generic_tables) if name[:-1] == namespace]
        return self._page(request, "identifiers", [{"namespace": namespace, "name": name} for name in names])

    def _load_generic_table(self, _: Request, name: Name) -> Reply:
        if name not in self.generic_tables:
            return error(404, "NoSuchTableException", f"Generic table does not exist: {'.'.join(name)}")
        return Reply.json({"table": {"name": name[-1], "format": self.generic_tables[name]}})


class _ManagedService(FakeService):
    """It has one level of namespaces, chooses each table's folder, and does only what its `endpoints` say."""

    def _refusal(self, operation: str, request: Request) -> Reply | None:
        if refusal := super()._refusal(operation, request):
            return refusal
        if operation in WRITES and not self._offers(operation):
            return error(405, "MethodNotAllowed", "The catalog is read-only")
        return None

    def _offers(self, operation: str) -> bool:
        endpoint = self._routes()[operation].replace(f" {self.base}", " ", 1)
        return endpoint in self.config.get("endpoints", [endpoint])

    def _get_config(self, request: Request) -> Reply:
        if (warehouse := request.query.get("warehouse")) != self._warehouse():
            return error(404, "NotFoundException", f"The warehouse {warehouse} does not exist")
        return super()._get_config(request)

    def _warehouse(self) -> str:
        return self.location

    def _list_namespaces(self, request: Request) -> Reply:
        if "parent" in request.query:
            return error(400, "BadRequestException", "The parent parameter is not supported")
        return super()._list_namespaces(request)

    def _create_namespace(self, request: Request) -> Reply:
        if len(json.loads(request.body)["namespace"]) != 1:
            return error(400, "BadRequestException", "Multipart namespaces are not supported")
        return super()._create_namespace(request)

    def _new_location(self) -> str:
        return f"{self.catalog.properties['warehouse']}/{uuid.uuid4()}"

    def _is_managed(self, _: Name) -> bool:
        return True

    def _drop_table(self, request: Request, name: Name) -> Reply:
        """A managed table takes its data with it, whatever was asked."""
        (self.catalog.purge_table if self._is_managed(name) else self.catalog.drop_table)(name)
        return Reply(204)


class FakeS3Tables(_ManagedService):
    kind = "s3tables"
    REGION = "eu-west-1"
    KEY, SECRET_KEY = "AKIATABLES", "tables-secret-key"

    def __init__(self, folder: Path, **storage: str) -> None:
        super().__init__(folder, **storage)
        self.location = f"arn:aws:s3tables:{self.REGION}:111122223333:bucket/sales"
        self.options = {"ENDPOINT_URL": self.url}
        self.secret = {"TYPE": "aws", "ACCESS_KEY_ID": self.KEY, "SECRET_ACCESS_KEY": self.SECRET_KEY}
        self.keys = {self.KEY: self.SECRET_KEY}
        """The secret key of each key id that is accepted."""
        self.base = "/iceberg"
        self._use_prefix(quote(self.location, safe=""))

    def _refusal(self, operation: str, request: Request) -> Reply | None:
        try:
            signer = sigv4.verify(request, self.keys)
        except sigv4.BadSignature as failure:
            return Reply.json({"message": str(failure)}, 403)
        if (signer.service, signer.region) != ("s3tables", self.REGION):
            return Reply.json({"message": f"Credential should be scoped to s3tables in {self.REGION}"}, 403)
        return None

    def _unknown(self, *_: object) -> Reply:
        return Reply(404, b"<UnknownOperationException/>")

    def _create_namespace(self, request: Request) -> Reply:
        return self._bad_name(json.loads(request.body)["namespace"][0]) or super()._create_namespace(request)

    def _create_table(self, request: Request, namespace: Name) -> Reply:
        body = json.loads(request.body)
        if body.get("stage-create"):
            return error(400, "BadRequestException", "Stage-create is not supported")
        if body.get("location"):
            return error(400, "BadRequestException", "The service assigns the location")
        return self._bad_name(body["name"]) or super()._create_table(request, namespace)

    def _drop_table(self, request: Request, name: Name) -> Reply:
        if request.query.get("purgeRequested") != "true":
            return error(400, "BadRequestException", "Tables can only be dropped with purge enabled")
        return super()._drop_table(request, name)

    def _bad_name(self, name: str) -> Reply | None:
        valid = re.fullmatch("[0-9a-z_]{1,255}", name)
        return None if valid else error(400, "BadRequestException", f"The specified name {name} is not valid")


def unity_error(status: int, code: str, message: str) -> Reply:
    return Reply.json({"error_code": code, "message": message}, status)


class _UnityApi(_ManagedService):
    """Serves Unity's own API under `api`, beside the Iceberg one."""

    api: str
    name: str

    def __init__(self, folder: Path, **storage: str) -> None:
        super().__init__(folder, **storage)
        self.details: dict[Name, dict[str, Any]] = {}
        """Fields that replace a table's usual ones. A name that `catalog` lacks is a table with no Iceberg form."""
        self.offer(*READS, *WRITES)

    def _routes(self) -> dict[str, str]:
        return super()._routes() | {
            "unity_schemas": f"GET {self.api}/schemas",
            "unity_schema": f"GET {self.api}/schemas/{{namespace}}",
            "unity_tables": f"GET {self.api}/tables",
            "unity_table": f"GET {self.api}/tables/{{table}}",
        }

    def _unity_schemas(self, request: Request) -> Reply:
        schemas = [self._schema_info(name) for (name,) in self.catalog.list_namespaces()]
        return self._unknown_catalog(request) or self._unity_page(request, "schemas", schemas)

    def _unity_schema(self, _: Request, full_name: Name) -> Reply:
        name = self._within_catalog(*full_name)
        if name not in self.catalog.list_namespaces():
            return unity_error(404, "SCHEMA_DOES_NOT_EXIST", f"Schema '{full_name[0]}' does not exist.")
        return Reply.json(self._schema_info(*name))

    def _unity_tables(self, request: Request) -> Reply:
        schema = request.query.get("schema_name", "")
        if (names := self._names_in(schema)) is None:
            return unity_error(404, "SCHEMA_DOES_NOT_EXIST", f"Schema '{self.name}.{schema}' does not exist.")
        return self._unknown_catalog(request) or self._unity_page(request, "tables", list(map(self._table_info, names)))

    def _unity_table(self, _: Request, full_name: Name) -> Reply:
        name = self._within_catalog(*full_name)
        if not name or name not in (self._names_in(name[0]) or ()):
            return unity_error(404, "TABLE_DOES_NOT_EXIST", f"Table '{full_name[0]}' does not exist.")
        return Reply.json(self._table_info(name))

    def _within_catalog(self, full_name: str) -> Name:
        rest = full_name.removeprefix(f"{self.name}.")
        return tuple(rest.split(".")) if rest != full_name else ()

    def _unknown_catalog(self, request: Request) -> Reply | None:
        if (name := request.query.get("catalog_name")) != self.name:
            return unity_error(404, "CATALOG_DOES_NOT_EXIST", f"Catalog '{name}' does not exist.")
        return None

    def _names_in(self, schema: str) -> list[Name] | None:
        try:
            return sorted({*self.catalog.list_tables((schema,)), *(name for name in self.details if name[0] == schema)})
        except NoSuchNamespaceError:
            return None

    def _schema_info(self, name: str) -> dict[str, Any]:
        return {"name": name, "catalog_name": self.name, "full_name": f"{self.name}.{name}"}

    def _table_info(self, name: Name) -> dict[str, Any]:
        names = {"catalog_name": self.name, "schema_name": name[0], "name": name[1]}
        return names | self._usual_fields(name) | self.details.get(name, {})

    def _usual_fields(self, name: Name) -> dict[str, Any]:
        raise NotImplementedError

    def _unity_page(self, request: Request, key: str, items: list[Any]) -> Reply:
        page, token = sparse_page(items, request.query.get("page_token", "")) if self.paged else (items, None)
        # An empty list is left out.
        return Reply.json({name: value for name, value in {key: page, "next_page_token": token}.items() if value})


class FakeUnity(_UnityApi):
    """As Databricks serves it. The open server has `base = f"{api}/iceberg"` and offers only reads."""

    kind = "unity"
    api = "/api/2.1/unity-catalog"
    name = "main"

    def __init__(self, folder: Path, **storage: str) -> None:
        super().__init__(folder, **storage)
        self.location = self.url
        self.options = {"CATALOG": self.name}
        self.secret = {"TYPE": "bearer", "TOKEN": "personal-token"}
        self.tokens = {"personal-token"}
        self.catalogs = [self.name]
        """What is listed. Only `name` has content."""
        self.base = f"{self.api}/iceberg-rest"
        self._use_prefix(f"catalogs/{self.name}")

    def _routes(self) -> dict[str, str]:
        return super()._routes() | {"grant_token": "POST /oidc/v1/token", "unity_catalogs": f"GET {self.api}/catalogs"}

    def _is_scope(self, scope: str) -> bool:
        return scope == "all-apis"

    def _warehouse(self) -> str:
        return self.name

    def _is_managed(self, name: Name) -> bool:
        return self._table_info(name)["table_type"] == "MANAGED"

    def _unity_catalogs(self, request: Request) -> Reply:
        return self._unity_page(request, "catalogs", [{"name": name} for name in self.catalogs])

    def _within_catalog(self, full_name: str) -> Name:
        return super()._within_catalog(full_name.lower())

    def _usual_fields(self, name: Name) -> dict[str, Any]:
        table_id = str(uuid.uuid5(uuid.NAMESPACE_URL, ".".join(name)))
        fields = {"table_id": table_id, "table_type": "MANAGED", "data_source_format": "DELTA"}
        # Databricks tells its managed Iceberg tables from Delta ones only by their kind.
        is_iceberg = "data_source_format" not in self.details.get(name, {})
        return fields | {"securable_kind": "TABLE_DELTA_ICEBERG_MANAGED" if is_iceberg else "TABLE_STANDARD"}


class FakeFabric(_UnityApi):
    """OneLake's table APIs, and the Entra ID that gives its tokens. The Delta API lists the Iceberg tables too."""

    kind = "fabric"
    name = "sales.Lakehouse"
    location = f"analytics/{name}"
    api = f"/delta/{location}/api/2.1/unity-catalog"
    TENANT = "contoso"

    def __init__(self, folder: Path, **storage: str) -> None:
        super().__init__(folder, **storage)
        self.options = {"ENDPOINT_URL": self.url}
        self.secret = {"TYPE": "azure", "TENANT_ID": self.TENANT, **CLIENT}
        self.environment = {"AZURE_AUTHORITY_HOST": self.url}
        self.base = "/iceberg"
        self._use_prefix(self.location)

    def _routes(self) -> dict[str, str]:
        return super()._routes() | {"grant_token": f"POST /{self.TENANT}/oauth2/v2.0/token"}

    def _is_scope(self, scope: str) -> bool:
        return scope == "https://storage.azure.com/.default"

    def _usual_fields(self, _: Name) -> dict[str, Any]:
        return {"table_id": None, "table_type": None, "data_source_format": "DELTA", "columns": None}
