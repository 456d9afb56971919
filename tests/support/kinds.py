"""Every kind of catalog, and the ways in which each differs from the rest."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlsplit

from pyiceberg.catalog import Catalog
from pyiceberg.catalog.glue import GlueCatalog
from pyiceberg.catalog.hive import HiveCatalog
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog

from tests.support.connection import Connection
from tests.support.database import new_database
from tests.support.fake_services import FakeFabric, FakePolaris, FakeS3Tables, FakeService, FakeUnity
from tests.support.lake import open_catalog
from tests.support.referees import GlueVersions, Queue
from tests.support.testbed import S3, setting, unique


@dataclass(frozen=True)
class Service:
    connection: Connection
    peer: Catalog
    """The same catalog through pyiceberg."""
    address: str | None
    """The host and port that answer listings; `None` for a local file."""
    root: str | None = None
    """The folder for new schemas, where they must be given one."""

    def new_schema(self, prefix: str = "s") -> str:
        name = unique(prefix)
        self.peer.create_namespace(name, {"location": f"{self.root}/{name}"} if self.root else {})
        return name

    def location_of(self, schema: str, table: str) -> str | None:
        """Where the peer is to put a new table."""
        return f"{self.root}/{schema}/{unique(table.lower())}" if self.root else None


@dataclass(frozen=True)
class Kind:
    start: Callable[[Path], AbstractContextManager[Service]]
    read_only: bool = False
    lower_case: bool = False
    """New names are folded."""
    refuses_capitals: bool = False
    """The server rejects a name that is not in lower case."""
    case_blind: bool = False
    """Names keep their case, but two cannot differ by case alone."""
    flat: bool = False
    """It has one level of schemas."""
    purges: bool = False
    """It can drop a table with its data."""
    must_purge: bool = False
    """It cannot drop a table without its data."""
    referee: type[Queue] | None = None
    """The server would accept two conflicting commits, so this must stand in front of it when writers race."""


@contextmanager
def sqlite(folder: Path) -> Iterator[Service]:
    yield Service(Connection("sqlite", str(folder)), open_catalog(folder), None)


def rest() -> Service:
    s3, url = S3.of("REST_S3"), setting("REST")
    peer = RestCatalog("peer", uri=url, **s3.pyiceberg)
    return Service(Connection("iceberg_rest", url, s3.options), peer, _address(url), "s3://lake")


@cache
def rest_with_sigv4() -> Service:
    s3, url = S3.of("REST_AUTH_S3"), setting("REST_AUTH")
    signing = {"rest.sigv4-enabled": "true", "rest.signing-name": "s3tables", "rest.signing-region": s3.region}
    keys = {"client.access-key-id": s3.key, "client.secret-access-key": s3.secret, "client.region": s3.region}
    peer = RestCatalog("peer", uri=url, **signing, **keys, **s3.pyiceberg)
    options = {"AUTH": "sigv4", "SIGNING_NAME": "s3tables", "REGION": s3.region, **s3.options}
    connection = Connection("iceberg_rest", url, options, aws_secret(s3), [f"{url}/"])
    return Service(connection, peer, _address(url), "s3://lake")


def rest_with_oauth2() -> Service:
    signed, provider = rest_with_sigv4(), setting("OIDC")
    client = {"CLIENT_ID": setting("KEY"), "CLIENT_SECRET": setting("SECRET")}
    secret = {"TYPE": "oauth2", **client, "TOKEN_URL": f"{provider}/token", "OAUTH2_SCOPE": "catalog"}
    connection = replace(signed.connection, options=S3.of("REST_AUTH_S3").options, secret=secret)
    return replace(signed, connection=connection)


def hms() -> Service:
    s3, address = S3.of("S3"), setting("HMS")
    peer = HiveCatalog("peer", uri=f"thrift://{address}", **{"hive.hive2-compatible": "true"}, **s3.pyiceberg)
    return Service(Connection("hms", address, s3.options), peer, address)


@cache
def glue(region: str = "us-east-1") -> Service:
    s3, url, warehouse = S3.of("S3"), setting("AWS"), "s3://lake/glue"
    client = {"glue.endpoint": url, "glue.region": region}
    keys = {"glue.access-key-id": s3.key, "glue.secret-access-key": s3.secret}
    peer = GlueCatalog("peer", warehouse=warehouse, **client, **keys, **s3.pyiceberg)
    options = {"REGION": region, "ENDPOINT_URL": url, "WAREHOUSE": warehouse, **s3.options}
    return Service(Connection("glue", "", options, aws_secret(s3), [f"{url}/"]), peer, _address(url))


@contextmanager
def jdbc(server: str, _: Path) -> Iterator[Service]:
    s3, warehouse = S3.of("S3"), f"s3://lake/{unique('jdbc')}"
    with new_database(server) as database:
        connection = Connection("jdbc", database.url, {"WAREHOUSE": warehouse, **s3.options})
        yield Service(connection, database.pyiceberg(warehouse, **s3.pyiceberg), database.address)


class _Folders(SqlCatalog):
    """Writes a warehouse in which a table is there for as long as its metadata files are."""

    def drop_table(self, identifier: str | tuple[str, ...]) -> None:
        table = self.load_table(identifier)
        super().drop_table(identifier)
        for file in [table.metadata_location, *(entry.metadata_file for entry in table.metadata.metadata_log)]:
            table.io.delete(file)


@contextmanager
def hadoop(folder: Path) -> Iterator[Service]:
    s3, warehouse = S3.of("S3"), f"s3://lake/{unique('hadoop')}"
    peer = _Folders("peer", uri=f"sqlite:///{folder}/catalog.db", warehouse=warehouse, **s3.pyiceberg)
    yield Service(Connection("hadoop", warehouse, s3.options), peer, _address(s3.endpoint))


@contextmanager
def faked(fake: type[FakeService], folder: Path) -> Iterator[Service]:
    with fake(folder) as server:
        scope = [f"{server.url}/", *([server.location] if server.location.startswith("arn:") else [])]
        connection = Connection(server.kind, server.location, server.options, server.secret, scope, server.environment)
        yield Service(connection, server.catalog, _address(server.url))


@contextmanager
def running(service: Callable[[], Service], _: Path) -> Iterator[Service]:
    yield service()


def aws_secret(s3: S3) -> dict[str, str]:
    token = {"SESSION_TOKEN": s3.token} if s3.token else {}
    return {"TYPE": "aws", "ACCESS_KEY_ID": s3.key, "SECRET_ACCESS_KEY": s3.secret, **token}


def _address(url: str) -> str:
    return urlsplit(url).netloc


_SEAWEEDFS = {"purges": True, "refuses_capitals": True, "referee": Queue}

KINDS = {
    "sqlite": Kind(sqlite),
    "rest": Kind(partial(running, rest), **_SEAWEEDFS),
    "rest-oauth2": Kind(partial(running, rest_with_oauth2), **_SEAWEEDFS),
    "rest-sigv4": Kind(partial(running, rest_with_sigv4), **_SEAWEEDFS),
    "hms": Kind(partial(running, hms), lower_case=True, flat=True),
    "glue": Kind(partial(running, glue), lower_case=True, flat=True, referee=GlueVersions),
    "postgres": Kind(partial(jdbc, "postgres")),
    # pyiceberg makes the catalog's tables, and leaves them the server's collation.
    "mariadb": Kind(partial(jdbc, "mariadb"), case_blind=True),
    "hadoop": Kind(hadoop, read_only=True, flat=True),
    "polaris": Kind(partial(faked, FakePolaris), purges=True),
    "s3tables": Kind(partial(faked, FakeS3Tables), lower_case=True, flat=True, purges=True, must_purge=True),
    "unity": Kind(partial(faked, FakeUnity), lower_case=True, flat=True, purges=True, must_purge=True),
    "fabric": Kind(partial(faked, FakeFabric), flat=True, purges=True, must_purge=True),
}
