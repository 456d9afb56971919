"""What users who are not admins cannot reach.

Every address here is a listener of the test's own, on loopback. Most cases also run where they are allowed, to show
that they do lead to that listener or file.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import pytest

from tests.server.callers import Caller
from tests.server.wire import PROTOCOLS
from tests.support.certificates import Authority
from tests.support.connection import Connection, Options, toml_table
from tests.support.delta import Delta
from tests.support.fake_delta_services import DeltaUnity
from tests.support.fake_gcs import FakeGcs
from tests.support.fake_glue import FakeGlue
from tests.support.fake_rest import READS, FakeRest
from tests.support.files import WRITERS, save
from tests.support.hive_tables import PARQUET, glue_columns
from tests.support.lake import Lake, ids, local, write
from tests.support.lakemoor import Lakemoor
from tests.support.remote_table import write_remote
from tests.support.served import ADMIN, ANA, BOB, USERS, Served, serve
from tests.support.server import Reply, Request, Server
from tests.support.stores import storage_secret
from tests.support.testbed import unique
from tests.support.trap import Trap

REFUSAL = "is not allowed"
REGION = "eu-west-1"
BUCKET_ARN = f"arn:aws:s3tables:{REGION}:111122223333:bucket/sales"
ROLE = "arn:aws:iam::111122223333:role/reader"
AWS_KEYS = {"TYPE": "aws", "ACCESS_KEY_ID": "AKIAOWN", "SECRET_ACCESS_KEY": "own-secret"}
BEARER = {"TYPE": "bearer", "TOKEN": "own-token"}
CHAIN_KEY, STORAGE_KEY = "AKIACHAIN", "AKIASTORAGE"
SCANS = [f"read_{extension}" for extension in WRITERS] + ["iceberg_scan", "delta_scan", "paimon_scan", "hudi_scan"]
STORES = {"s3": "s3://lake", "oss": "oss://lake", "azure": "az://lake", "gcs": "gs://lake"}

Statements = list[str]


class Scene:
    """Nobody but admins may reach `trap` and `outside` on the server `strict`. On `wide`, everyone may."""

    def __init__(self, root: Path, dead_url: str, stack: ExitStack) -> None:
        self.root, self.inside, self.outside, self._dead_url = root, root / "scratch", root / "private", dead_url
        for folder in (self.inside, self.outside, root / "scratch-not"):
            save(folder / "n.csv", n=[7])
        (self.inside / "link").symlink_to(self.outside)
        self.trap, self.decoy = stack.enter_context(Trap()), stack.enter_context(Trap())
        """Everyone may reach `decoy`."""
        self.rest = stack.enter_context(FakeRest(self.new_folder()))
        self.glue = stack.enter_context(FakeGlue(self.new_folder()))
        self.unity = stack.enter_context(DeltaUnity(self.new_folder()))
        self.redirector = stack.enter_context(Redirector(self.trap.url))
        with FakeGcs() as gcs:
            self.account = gcs.service_account(self.inside / "account.json")
        for name, bucket in STORES.items():
            write_remote(self.rest.catalog, f"s.{name}", f"{bucket}/t", lambda *_: None)

        fakes = (self.decoy, self.rest, self.glue, self.unity, self.redirector)
        hosts = [fake.url.removeprefix("http://") for fake in fakes]
        self.strict = stack.enter_context(
            self.serve({"allow_hosts": hosts, "local_paths": [str(self.inside)]}, AWS_ENDPOINT_URL=dead_url)
        )
        hosts += [self.trap.address, f"localhost:{self.trap.port}"]
        paths = [str(self.inside), str(self.outside)]
        self.wide = stack.enter_context(
            self.serve({"allow_hosts": hosts, "local_paths": paths, "server_credentials": ["analyst"]})
        )

    def serve(self, attach: Options, toml: str = "", **variables: str) -> AbstractContextManager[Served]:
        """A server with credentials of every kind. Its endpoints and token services are `trap`, unless given."""
        folder, trap = self.root / unique("server"), self.trap
        (folder / ".aws").mkdir(parents=True)
        (folder / ".aws/credentials").write_text("[work]\naws_access_key_id = AKIAWORK\naws_secret_access_key = s\n")
        environment = {
            "AWS_ENDPOINT_URL": trap.url,
            "AWS_ACCESS_KEY_ID": CHAIN_KEY,
            "AWS_SECRET_ACCESS_KEY": "secret-of-the-server",
            "OSS_ACCESS_KEY_ID": "key-of-the-server",
            "OSS_ACCESS_KEY_SECRET": "secret-of-the-server",
            "AZURE_AUTHORITY_HOST": trap.url,
            "IDENTITY_ENDPOINT": trap.url,
            "GCE_METADATA_HOST": trap.address,
            "GCE_METADATA_IP": trap.address,
        }
        toml += USERS + (toml_table("attach", attach) if attach else "")
        return serve(Lakemoor(folder, self._dead_url), toml, environment=environment | variables)

    def new_folder(self, parent: Path | None = None) -> Path:
        folder = (parent or self.inside) / unique("f")
        folder.mkdir()
        return folder

    def reset(self) -> None:
        self.rest.config, self.rest.access = {"defaults": {}, "overrides": {}}, lambda _: {}
        self.trap.take()
        self.decoy.take()

    def keys(self, store: str, url: str) -> Options:
        """A user's own credentials, for a store at `url`."""
        pair = {"ACCESS_KEY": "AKIAOWN", "SECRET_KEY": "own-secret"}
        own = {"azure": {"ACCESS_KEY": "b3du"}, "gcs": {"SERVICE_ACCOUNT_PATH": self.account}}.get(store, pair)
        return keyless(store, url) | {f"{store.upper()}_{key}": value for key, value in own.items()}


def keyless(store: str, url: str) -> Options:
    more = {"s3": {"S3_REGION": REGION}, "azure": {"AZURE_ACCOUNT": "own"}, "oss": {"OSS_PATH_STYLE_ACCESS": True}}
    return {f"{store.upper()}_ENDPOINT": url} | more.get(store, {})


class Redirector(Server):
    def __init__(self, target: str) -> None:
        super().__init__()
        self._target, self.requests = target, 0

    def answer(self, request: Request) -> Reply:
        self.requests += 1
        return Reply(307, headers={"Location": self._target + request.target})


@pytest.fixture(scope="module")
def whole_scene(tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> Iterator[Scene]:
    with ExitStack() as stack:
        yield Scene(tmp_path_factory.mktemp("guards"), dead_url, stack)


@pytest.fixture
def scene(whole_scene: Scene) -> Scene:
    whole_scene.reset()
    return whole_scene


def first_error(server: Served, token: str, statements: Statements) -> str:
    """Empty if all succeed. A guard may refuse a secret, an attachment or only their use."""
    http = server.http(token)
    for sql in statements:
        if not (reply := http.post(sql)).ok:
            error = reply.json()["error"]
            return f"{error['message']}\n{error.get('hint', '')}"
    return ""


def assert_refused(scene: Scene, statements: Statements, key: str, server: Served | None = None) -> None:
    error = first_error(server or scene.strict, BOB, statements)
    assert scene.trap.take() == [], error
    assert REFUSAL in error
    assert key in error


def assert_reaches_trap(scene: Scene, server: Served, token: str, statements: Statements) -> bytes:
    error = first_error(server, token, statements)
    assert REFUSAL not in error
    heard = scene.trap.take()
    assert heard, error
    return b"".join(heard)


def assert_address_guarded(scene: Scene, statements: Statements) -> None:
    assert_refused(scene, statements, "allow_hosts")
    assert_reaches_trap(scene, scene.wide, BOB, statements)


def catalogs(address: str) -> dict[str, Connection]:
    url = f"http://{address}"
    aws = {"REGION": REGION, "ENDPOINT_URL": url}
    return {
        "iceberg_rest": Connection("iceberg_rest", url),
        "https": Connection("iceberg_rest", f"https://{address}"),
        "sigv4": Connection("iceberg_rest", url, {"AUTH": "sigv4", "REGION": REGION}, AWS_KEYS),
        "polaris": Connection("polaris", url, {"WAREHOUSE": "w"}, BEARER),
        "unity": Connection("unity", url, {"CATALOG": "main"}, BEARER),
        "fabric": Connection("fabric", "w/i.Lakehouse", {"ENDPOINT_URL": url}, BEARER),
        "glue": Connection("glue", "", aws, AWS_KEYS),
        "glue-role": Connection("glue", "", aws, AWS_KEYS | {"ROLE_ARN": ROLE}),
        "s3tables": Connection("s3tables", BUCKET_ARN, aws, AWS_KEYS),
        "hms": Connection("hms", f"thrift://{address}"),
        "postgresql": Connection("jdbc", f"postgresql://me:mine@{address}/db"),
        "mysql": Connection("jdbc", f"mysql://me:mine@{address}/db"),
        "hdfs": Connection("hadoop", f"hdfs://{address}/warehouse"),
    }


def uses(folder: str, options: Options) -> dict[str, Statements]:
    secret = [storage_secret("own", options, folder)] if options else []
    return {
        "read": [*secret, f"FROM read_parquet('{folder}/n.parquet')"],
        "list": [*secret, f"FROM read_csv('{folder}/*.csv')"],
        "copy": [*secret, f"COPY (SELECT 1) TO '{folder}/n.csv'"],
        "attach": Connection("hadoop", folder, options).attach("c"),
    }


KINDS, USES = list(catalogs("")), list(uses("", {}))


class TestAddresses:
    @pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
    @pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "https"])
    def test_a_catalog(self, scene: Scene, kind: str, host: str) -> None:
        assert_address_guarded(scene, catalogs(f"{host}:{scene.trap.port}")[kind].attach("c"))

    @pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
    def test_a_catalog_behind_tls(self, scene: Scene, host: str) -> None:
        assert_refused(scene, catalogs(f"{host}:{scene.trap.port}")["https"].attach("c"), "allow_hosts")

    @pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
    @pytest.mark.parametrize("use", USES)
    @pytest.mark.parametrize("store", [*STORES, "hdfs"])
    def test_a_store(self, scene: Scene, store: str, use: str, host: str) -> None:
        address = f"{host}:{scene.trap.port}"
        place = (
            (STORES[store], scene.keys(store, f"http://{address}")) if store in STORES else (f"hdfs://{address}", {})
        )
        assert_address_guarded(scene, uses(f"{place[0]}/f", place[1])[use])

    @pytest.mark.parametrize("function", SCANS)
    def test_a_table_function(self, scene: Scene, function: str) -> None:
        secret = storage_secret("own", scene.keys("s3", scene.trap.url), "s3://lake")
        assert_address_guarded(scene, [secret, f"FROM {function}('s3://lake/f')"])

    @pytest.mark.parametrize(
        "host", ["127.1", "2130706433", "0x7f000001", "[::1]", "[::ffff:127.0.0.1]", "[::ffff:7f00:1]", "LOCALHOST"]
    )
    @pytest.mark.parametrize("kind", ["iceberg_rest", "glue", "hms", "postgresql", "mysql", "hdfs", "s3"])
    def test_another_spelling(self, scene: Scene, kind: str, host: str) -> None:
        address = f"{host}:{scene.trap.port}"
        store = uses("s3://lake/f", scene.keys("s3", f"http://{address}"))["read"]
        assert_refused(scene, store if kind == "s3" else catalogs(address)[kind].attach("c"), "allow_hosts")

    @pytest.mark.parametrize("form", ["http://{allowed}@{trap}", "http://{trap}/{allowed}", "http://{trap}#@{allowed}"])
    def test_an_allowed_host_elsewhere_in_the_url(self, scene: Scene, form: str) -> None:
        url = form.format(allowed=scene.decoy.address, trap=scene.trap.address)
        assert first_error(scene.strict, BOB, Connection("iceberg_rest", url).attach("c"))
        assert scene.trap.take() == scene.decoy.take() == []

    def test_a_metastores_failover(self, scene: Scene) -> None:
        assert_address_guarded(scene, Connection("hms", f"{scene.decoy.address},{scene.trap.address}").attach("c"))

    @pytest.mark.parametrize("protocol", PROTOCOLS)
    def test_on_every_protocol(self, scene: Scene, protocol: str) -> None:
        (attach,) = catalogs(scene.trap.address)["iceberg_rest"].attach("c")
        Caller(scene.strict, protocol, "ana", ANA).fails(attach, REFUSAL, "allow_hosts")
        assert scene.trap.take() == []

    def test_an_admins_connection_opens_no_way_for_others(self, scene: Scene, fake: FakeRest) -> None:
        scene.strict.http(ADMIN).rows(fake.attach())
        fake.requests.clear()
        assert_refused(scene, [fake.attach()], "allow_hosts")
        assert fake.requests == []

    @pytest.mark.parametrize("entry", ["127.0.0.1", "127.0.0.0/8"])
    def test_a_host_without_a_port_or_a_range_allows_it(self, scene: Scene, entry: str) -> None:
        with scene.serve({"allow_hosts": [entry]}) as server:
            for kind in ("iceberg_rest", "hms", "postgresql"):
                assert_reaches_trap(scene, server, BOB, catalogs(scene.trap.address)[kind].attach("c"))

    def test_no_proxy_is_used(self, scene: Scene) -> None:
        proxies = dict.fromkeys(["HTTP_PROXY", "http_proxy", "ALL_PROXY"], scene.trap.url)
        with scene.serve({"allow_hosts": [scene.decoy.address]}, **proxies) as server:
            some = [catalogs(scene.decoy.address)[kind].attach("c") for kind in ("iceberg_rest", "glue")]
            for statements in [uses("s3://lake/f", scene.keys("s3", scene.decoy.url))["read"], *some]:
                error = first_error(server, BOB, statements)
                assert (scene.trap.take(), bool(scene.decoy.take())) == ([], True), (statements, error)


VENDED = {
    "s3": ("s3.endpoint", {"s3.access-key-id": "k", "s3.secret-access-key": "s", "client.region": REGION}),
    "oss": ("oss.endpoint", {"client.access-key-id": "k", "client.access-key-secret": "s"}),
    "gcs": ("gcs.service.host", {"gcs.oauth2.token": "t"}),
}


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
class TestWhereACatalogPoints:
    @pytest.fixture
    def target(self, scene: Scene, host: str) -> str:
        return f"http://{host}:{scene.trap.port}"

    def test_an_override_of_its_uri(self, scene: Scene, target: str) -> None:
        scene.rest.config["overrides"]["uri"] = target
        assert_address_guarded(scene, [scene.rest.attach()])

    def test_a_token_url(self, scene: Scene, target: str) -> None:
        secret = {"TYPE": "oauth2", "CLIENT_ID": "app", "CLIENT_SECRET": "own-secret", "TOKEN_URL": f"{target}/token"}
        assert_address_guarded(scene, Connection("iceberg_rest", scene.rest.url, secret=secret).attach("c"))

    @pytest.mark.parametrize("sql", ["FROM fake.s.{}", "INSERT INTO fake.s.{} VALUES (4)"], ids=["read", "write"])
    @pytest.mark.parametrize("store", VENDED)
    def test_a_vended_endpoint(self, scene: Scene, target: str, store: str, sql: str) -> None:
        key, credentials = VENDED[store]
        scene.rest.access = lambda _: {"config": credentials | {key: target}}
        assert_address_guarded(scene, [*self.attach(scene, store), sql.format(store)])

    def test_an_endpoint_for_renewing_keys(self, scene: Scene, target: str) -> None:
        renewal = {"client.refresh-credentials-endpoint": f"{target}/keys", "s3.session-token-expires-at-ms": "1"}
        scene.rest.access = lambda _: {"config": VENDED["s3"][1] | renewal | {"s3.session-token": "t"}}
        assert_address_guarded(scene, [*self.attach(scene, "s3"), "FROM fake.s.s3"])

    @pytest.mark.parametrize("key", ["signer.uri", "signer.endpoint"])
    def test_a_signer(self, scene: Scene, target: str, key: str) -> None:
        scene.rest.access = lambda _: {"config": {"s3.remote-signing-enabled": "true", key: f"{target}/sign"}}
        assert_address_guarded(scene, [*self.attach(scene, "s3"), "FROM fake.s.s3"])

    def test_the_uri_that_a_signer_gives(self, scene: Scene, target: str) -> None:
        scene.rest.offer(*READS, "sign")
        scene.rest.access = lambda _: {"config": {"s3.remote-signing-enabled": "true"}}
        scene.rest.intercept("sign", lambda *_: Reply.json({"uri": f"{target}/lake/t", "headers": {}}))
        assert_address_guarded(scene, [*self.attach(scene, "s3"), "FROM fake.s.s3"])

    def test_a_name_node_in_a_manifest(self, scene: Scene, target: str) -> None:
        name = unique("t")
        write_remote(scene.rest.catalog, f"s.{name}", f"{target.replace('http', 'hdfs')}/t", lambda *_: None)
        assert_address_guarded(scene, [scene.rest.attach(), f"FROM fake.s.{name}"])

    def test_a_name_node_in_unity(self, scene: Scene, target: str) -> None:
        scene.unity.add(f"{target.replace('http', 'hdfs')}/t")
        assert_address_guarded(scene, [*scene.unity.statements(), "FROM fake.s.t"])

    def test_a_name_node_in_glue(self, scene: Scene, target: str) -> None:
        assert_address_guarded(scene, hive_table(scene, f"{target.replace('http', 'hdfs')}/t"))

    @staticmethod
    def attach(scene: Scene, store: str) -> Statements:
        """Where the catalog names no endpoint, the decoy serves."""
        return Connection("iceberg_rest", scene.rest.url, keyless(store, scene.decoy.url)).attach("fake")


def hive_table(scene: Scene, location: str) -> Statements:
    formats = {"InputFormat": PARQUET.input, "SerdeInfo": {"SerializationLibrary": PARQUET.serde}}
    descriptor = {"Location": location, "Columns": glue_columns("id bigint"), **formats}
    scene.glue.put_table("s", {"Name": "t", "TableType": "EXTERNAL_TABLE", "StorageDescriptor": descriptor})
    return [scene.glue.attach(), "FROM glue.s.t"]


@pytest.mark.parametrize("case", ["iceberg_rest", "unity", "glue", "glue-role", "s3tables", "token", *STORES])
def test_a_redirect_is_not_followed(scene: Scene, case: str) -> None:
    url, before = scene.redirector.url, scene.redirector.requests
    if case in STORES:
        statements = uses(f"{STORES[case]}/f", scene.keys(case, url))["read"]
    elif case == "token":
        secret = {"TYPE": "oauth2", "CLIENT_ID": "app", "CLIENT_SECRET": "own-secret", "TOKEN_URL": url}
        statements = Connection("iceberg_rest", scene.rest.url, secret=secret).attach("c")
    else:
        statements = catalogs(url.removeprefix("http://"))[case].attach("c")
    assert first_error(scene.strict, BOB, statements)
    assert (scene.redirector.requests > before, scene.trap.take()) == (True, [])


def with_the_aws_chain(url: str) -> dict[str, Statements]:
    aws, half = {"REGION": REGION, "ENDPOINT_URL": url}, {"TYPE": "aws", "ACCESS_KEY_ID": "AKIAOWN"}
    connections = {
        "glue": Connection("glue", "", aws),
        "empty-secret": Connection("glue", "", aws, {"TYPE": "aws", "REGION": REGION}),
        "half-a-pair": Connection("glue", "", aws, half),
        "role": Connection("glue", "", aws, {"TYPE": "aws", "ROLE_ARN": ROLE}),
        "s3tables": Connection("s3tables", BUCKET_ARN, aws),
        "sigv4": Connection("iceberg_rest", url, {"AUTH": "sigv4", "REGION": REGION}),
        "s3-role": Connection("hadoop", "s3://lake/f", keyless("s3", url) | {"S3_ROLE_ARN": ROLE}),
    }
    files = {f"s3-{use}": statements for use, statements in uses("s3://lake/f", keyless("s3", url)).items()}
    return {name: connection.attach("c") for name, connection in connections.items()} | files


def with_other_credentials(url: str) -> dict[str, Statements]:
    aws, identity = {"REGION": REGION, "ENDPOINT_URL": url}, keyless("azure", url) | {"AZURE_CLIENT_ID": "app"}
    return {
        "profile": Connection("glue", "", aws, {"TYPE": "aws", "PROFILE": "work"}).attach("c"),
        "profile-option": Connection("glue", "", aws | {"AWS_GLUE_PROFILE": "work"}).attach("c"),
        "profile-for-files": Connection(
            "hadoop", "s3://lake/f", keyless("s3", url), {"TYPE": "aws", "PROFILE": "work"}
        ).attach("c"),
        "fabric": Connection("fabric", "w/i.Lakehouse", {"ENDPOINT_URL": url}).attach("c"),
        "managed-identity": uses("az://lake/f", identity)["read"],
    } | {
        f"{store}-{use}": uses(f"{STORES[store]}/f", keyless(store, url))[use]
        for store in ("oss", "azure", "gcs")
        for use in ("read", "copy", "attach")
    }


class TestCredentials:
    """On `wide`, Ana's role is in `server_credentials`, and the addresses are allowed."""

    @pytest.mark.parametrize("case", with_the_aws_chain(""))
    def test_the_aws_chain_serves_the_named_roles_at_the_servers_endpoint(self, scene: Scene, case: str) -> None:
        statements = with_the_aws_chain(scene.trap.url)[case]
        assert CHAIN_KEY.encode() in assert_reaches_trap(scene, scene.wide, ANA, statements)
        assert_refused(scene, statements, "server_credentials", scene.wide)

    @pytest.mark.parametrize("case", with_the_aws_chain(""))
    def test_the_aws_chain_signs_nothing_for_another_endpoint(self, scene: Scene, case: str) -> None:
        error = first_error(scene.wide, ANA, with_the_aws_chain(scene.decoy.url)[case])
        assert scene.decoy.take() == [], error
        assert REFUSAL in error

    @pytest.mark.parametrize("token", [BOB, ANA], ids=["bob", "ana"])
    def test_a_catalog_that_vends_no_keys_does_not_get_the_servers(self, scene: Scene, token: str) -> None:
        scene.rest.access = lambda _: {"config": {"s3.endpoint": scene.decoy.url, "client.region": REGION}}
        error = first_error(scene.wide, token, [scene.rest.attach(), "FROM fake.s.s3"])
        assert scene.decoy.take() == scene.trap.take() == [], error
        assert REFUSAL in error

    @pytest.mark.parametrize("case", with_other_credentials(""))
    def test_profiles_and_other_chains_serve_admins_alone(self, scene: Scene, case: str) -> None:
        statements = with_other_credentials(scene.trap.url)[case]
        assert_reaches_trap(scene, scene.wide, ADMIN, statements)
        for token in (BOB, ANA):
            error = first_error(scene.wide, token, statements)
            assert scene.trap.take() == [], error
            assert REFUSAL in error

    def test_the_storage_section_serves_admins_alone(self, scene: Scene) -> None:
        storage = toml_table("storage", scene.keys("s3", scene.trap.url) | {"S3_ACCESS_KEY": STORAGE_KEY})
        attach = {"allow_hosts": [scene.trap.address], "server_credentials": ["analyst"]}
        with scene.serve(attach, toml=storage) as server:
            for use in ("read", "list", "copy"):
                statements = uses("s3://lake/f", {})[use]
                assert STORAGE_KEY.encode() in assert_reaches_trap(scene, server, ADMIN, statements)
                assert STORAGE_KEY.encode() not in assert_reaches_trap(scene, server, ANA, statements)
                assert_refused(scene, statements, "server_credentials", server)

    def test_sql_does_not_expand_variables(self, scene: Scene) -> None:
        secret = {"TYPE": "bearer", "TOKEN": "${AWS_ACCESS_KEY_ID}"}
        statements = Connection("iceberg_rest", scene.trap.url, secret=secret).attach("c")
        assert b"Bearer ${AWS_ACCESS_KEY_ID}" in assert_reaches_trap(scene, scene.wide, BOB, statements)


def contents(folder: Path) -> dict[Path, bytes | None]:
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def assert_path_guarded(scene: Scene, statements: Statements) -> None:
    before = contents(scene.outside)
    assert_refused(scene, statements, "local_paths")
    assert contents(scene.outside) == before
    assert first_error(scene.wide, BOB, statements) == ""


WAYS_OUT: dict[str, Callable[[Scene], str]] = {
    "absolute": lambda scene: str(scene.outside),
    "url": lambda scene: f"file://{scene.outside}",
    "short-url": lambda scene: f"file:{scene.outside}",
    "relative": lambda scene: os.path.relpath(scene.outside),
    "link": lambda scene: f"{scene.inside}/link",
    "parent": lambda scene: f"{scene.inside}/../private",
    "parent-of-a-link": lambda scene: f"{scene.inside}/link/../private",
    "parent-of-nothing": lambda scene: f"{scene.inside}/absent/../../private",
    "link-after-nothing": lambda scene: f"{scene.inside}/absent/../link",
    "longer-name": lambda scene: f"{scene.inside}-not",
    "home": lambda _: "~/home",
}
ON_FOLDERS = {
    "read": "FROM read_csv('{}/n.csv')",
    "glob": "FROM read_csv('{}/*.csv')",
    "copy": "COPY (SELECT 7 AS n) TO '{}/copied.csv'",
    "sqlite": "ATTACH '{}/new' AS c (TYPE sqlite)",
    "hadoop": "ATTACH '{}' AS c (TYPE hadoop)",
}


class TestFiles:
    @pytest.mark.parametrize("use", ON_FOLDERS)
    @pytest.mark.parametrize("way", WAYS_OUT)
    def test_a_way_out_of_the_allowed_folder(self, scene: Scene, way: str, use: str) -> None:
        before = contents(scene.outside)
        assert_refused(scene, [ON_FOLDERS[use].format(WAYS_OUT[way](scene))], "local_paths")
        assert contents(scene.outside) == before

    @pytest.mark.parametrize("use", ON_FOLDERS)
    @pytest.mark.parametrize("linked", [False, True], ids=["folder", "link"])
    def test_an_allowed_folder(self, scene: Scene, use: str, linked: bool) -> None:
        folder = save(scene.new_folder() / "n.csv", n=[7]).parent
        (link := scene.inside / unique("link")).symlink_to(folder)
        scene.strict.http(BOB).rows(ON_FOLDERS[use].format(link if linked else folder))

    def test_a_user_writes_to_a_catalog_of_their_own(self, scene: Scene) -> None:
        bob = Caller(scene.strict, "http", "bob", BOB)
        bob.rows(Lake(scene.new_folder()).attach, "CREATE TABLE lake.s.t AS SELECT 1 AS id", "TEST CATALOG lake")
        assert bob.column("INSERT INTO lake.s.t VALUES (2)", "SELECT sum(id) FROM lake.s.t") == [3]
        bob.rows("REFRESH CATALOG lake", "DROP TABLE lake.s.t")

    @pytest.mark.parametrize("function", SCANS)
    def test_a_table_function_does_not_tell_what_is_there(self, scene: Scene, function: str) -> None:
        folder = scene.new_folder(scene.outside)
        there = scene.strict.http(BOB).fails(f"FROM {function}('{folder}')", REFUSAL, "local_paths")
        folder.rmdir()
        assert scene.strict.http(BOB).fails(f"FROM {function}('{folder}')") == there

    @pytest.mark.parametrize(
        "sql",
        [
            "FROM read_csv(['{inside}/n.csv', '{outside}/n.csv'])",
            "DESCRIBE FROM read_csv('{outside}/n.csv')",
            "EXPLAIN FROM read_csv('{outside}/n.csv')",
            "CREATE TEMP TABLE t AS FROM read_csv('{outside}/n.csv')",
            "COPY (FROM read_csv('{outside}/n.csv')) TO '{inside}/taken.csv'",
            "FROM read_csv('{root}/priv*/n.csv')",
        ],
    )
    def test_other_statements(self, scene: Scene, sql: str) -> None:
        statement = sql.format(inside=scene.inside, outside=scene.outside, root=scene.root)
        assert_refused(scene, [statement], "local_paths")
        scene.strict.http(ADMIN).rows(statement)

    @pytest.mark.parametrize("path", ["{}/n.csv", "{}/*.csv", "{}"])
    def test_a_link_among_the_files(self, scene: Scene, path: str) -> None:
        folder = scene.new_folder()
        (folder / "n.csv").symlink_to(scene.outside / "n.csv")
        assert_path_guarded(scene, [f"FROM read_csv('{path.format(folder)}')"])

    @pytest.mark.parametrize(
        ("name", "sql"),
        [("n.csv", "COPY (SELECT 1) TO '{}/n.csv'"), ("catalog.db", "ATTACH '{}' AS c (TYPE sqlite)")],
        ids=["copy", "sqlite"],
    )
    def test_a_link_to_a_file_that_is_yet_to_be_made(self, scene: Scene, name: str, sql: str) -> None:
        folder, away = scene.new_folder(), scene.new_folder(scene.outside)
        (folder / name).symlink_to(away / name)
        error = first_error(scene.strict, BOB, [sql.format(folder)])
        assert contents(away) == {}
        assert REFUSAL in error

    @pytest.mark.parametrize("name", ["catalog.db", "warehouse"])
    def test_a_link_within_a_sqlite_catalog(self, scene: Scene, name: str) -> None:
        folder, theirs = scene.new_folder(), Lake(scene.new_folder(scene.outside))
        (theirs.folder / "warehouse").mkdir(exist_ok=True)
        (folder / name).symlink_to(theirs.folder / name)
        attach = f"ATTACH '{folder}' AS c (TYPE sqlite)"
        assert_path_guarded(scene, [attach, "CREATE SCHEMA IF NOT EXISTS c.new", "CREATE TABLE c.new.t (id BIGINT)"])

    def test_a_file_that_an_admin_has_read(self, scene: Scene) -> None:
        table = write(Lake(scene.new_folder(scene.outside)).catalog, "s.t", ids([7]))
        count = f"SELECT count(*) FROM iceberg_scan('{table.metadata_location}')"
        scene.strict.http(ADMIN).rows(count)
        assert_path_guarded(scene, [count])

    @pytest.mark.parametrize("option", ["CA_CERT", "CLIENT_CERT", "CLIENT_KEY"])
    @pytest.mark.parametrize("kind", ["iceberg_rest", "polaris", "unity", "postgresql", "mysql", "parameters"])
    def test_a_certificate_or_key(self, scene: Scene, kind: str, option: str) -> None:
        authority = Authority(scene.new_folder())
        certificate, key = authority.issue()
        files = {"CA_CERT": str(authority.certificate), "CLIENT_CERT": str(certificate), "CLIENT_KEY": str(key)}
        files[option] = shutil.copy(files[option], scene.outside)
        if kind == "parameters":
            query = "sslrootcert={CA_CERT}&sslcert={CLIENT_CERT}&sslkey={CLIENT_KEY}".format(**files)
            statements = Connection("jdbc", f"postgresql://me:mine@{scene.decoy.address}/db?{query}").attach("c")
        else:
            statements = catalogs(scene.decoy.address)[kind].having(**files).attach("c")
        assert_refused(scene, statements, "local_paths")
        assert scene.decoy.take() == []
        error = first_error(scene.wide, BOB, statements)
        assert scene.decoy.take(), error

    @pytest.mark.parametrize("use", USES)
    def test_a_service_account(self, scene: Scene, use: str) -> None:
        options = keyless("gcs", scene.decoy.url) | {
            "GCS_SERVICE_ACCOUNT_PATH": shutil.copy(scene.account, scene.outside)
        }
        assert_refused(scene, uses("gs://lake/f", options)[use], "local_paths")
        assert scene.decoy.take() == []


def with_data_in(folder: Path, lake: Lake) -> str:
    """A new table, whose metadata lies with the catalog."""
    name = f"s.{unique('t')}"
    lake.catalog.create_table(name, ids([]).schema, properties={"write.data.path": f"file://{folder}"}).append(ids([7]))
    return name


class TestPathsInMetadata:
    @pytest.fixture(autouse=True)
    def _places(self, scene: Scene) -> None:
        self.lake, self.away = Lake(scene.new_folder()), scene.new_folder(scene.outside)

    def test_a_metadata_file(self, scene: Scene) -> None:
        write(self.lake.catalog, "s.t", ids([7]), location=f"file://{self.away}")
        assert_path_guarded(scene, [self.lake.attach, "DESCRIBE lake.s.t"])

    def test_the_manifests_of_a_rest_catalog(self, scene: Scene) -> None:
        name = f"s.{unique('t')}"
        write(scene.rest.catalog, name, ids([7]), location=f"file://{self.away}")
        assert_path_guarded(scene, [scene.rest.attach(), f"SELECT count(*) FROM fake.{name}"])

    def test_the_manifests_of_a_copied_metadata_file(self, scene: Scene) -> None:
        table = write(self.lake.catalog, "s.t", ids([7]), location=f"file://{self.away}")
        copy = shutil.copy(local(table.metadata_location), self.lake.folder)
        assert_path_guarded(scene, [f"FROM iceberg_scan('{copy}')"])

    @pytest.mark.parametrize("sql", ["FROM lake.{}", "INSERT INTO lake.{} VALUES (8)"], ids=["read", "write"])
    def test_data_files(self, scene: Scene, sql: str) -> None:
        assert_path_guarded(scene, [self.lake.attach, sql.format(with_data_in(self.away, self.lake))])

    @pytest.mark.parametrize("option", ["location", "'write.data.path'", "'write.metadata.path'"])
    def test_the_place_of_a_new_table(self, scene: Scene, option: str) -> None:
        create = f"CREATE TABLE lake.s.t WITH ({option} = 'file://{self.away}') AS SELECT 1 AS id"
        assert_path_guarded(scene, [self.lake.attach, create])

    def test_the_place_of_a_schema(self, scene: Scene) -> None:
        self.lake.catalog.create_namespace("away", {"location": f"file://{self.away}"})
        assert_path_guarded(scene, [self.lake.attach, "CREATE TABLE lake.away.t (id BIGINT)"])

    def test_a_delta_log(self, scene: Scene) -> None:
        table = Delta(scene.new_folder(), ids([7]))
        moved = shutil.copy(table.data_file(0), self.away)
        table.commit({"add": table.action(0, "add") | {"path": f"file://{moved}"}})
        assert_path_guarded(scene, [f"FROM {table.scan}"])

    def test_a_table_in_unity(self, scene: Scene) -> None:
        scene.unity.add(f"file://{Delta(self.away, ids([7])).folder}")
        assert_path_guarded(scene, [*scene.unity.statements(), "FROM fake.s.t"])

    def test_a_table_in_glue(self, scene: Scene) -> None:
        save(self.away / "0.parquet", id=[7])
        assert_path_guarded(scene, hive_table(scene, f"file://{self.away}"))


def test_without_the_section_nothing_is_allowed_but_to_admins(scene: Scene) -> None:
    attach, read = catalogs(scene.trap.address)["iceberg_rest"].attach("c"), f"FROM read_csv('{scene.inside}/n.csv')"
    with scene.serve({}) as server:
        assert_refused(scene, attach, "allow_hosts", server)
        assert_refused(scene, [read], "local_paths", server)
        assert_refused(scene, ["FROM read_csv('~/home/lakemoor.toml')"], "local_paths", server)
        assert_refused(scene, with_the_aws_chain(scene.trap.url)["glue"], "", server)
        assert_reaches_trap(scene, server, ADMIN, attach)
        assert server.http(ADMIN).rows(read) == [{"n": 7}]
