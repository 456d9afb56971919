"""What is one user's own, and what they share with the others."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
import pyarrow as pa
import pytest
from pyiceberg.catalog import Catalog

from tests.server.callers import Caller, FlightCalls, basic, holding, log_in
from tests.server.probes import metric
from tests.server.wire import PROTOCOLS
from tests.support import kinds
from tests.support.connection import create_secret, toml_table
from tests.support.fake_issuer import FakeIssuer, real_provider, real_token
from tests.support.fake_rest import FakeRest, error
from tests.support.fake_warehouses import FakeWarehouses, bearer
from tests.support.lake import Lake, ids, ids_in, open_catalog, write
from tests.support.lakemoor import Lakemoor, cells
from tests.support.s3_proxy import S3Proxy, refusal
from tests.support.served import ADMIN, ANA, BOB, USERS, Served, eventually, serve
from tests.support.server import Request
from tests.support.testbed import S3, setting, unique

SCRATCH = "CREATE TEMP TABLE kept AS SELECT 7 AS n"
KEPT = [{"n": 7}]
LOOPBACK = '[attach]\nallow_hosts = ["127.0.0.1"]\n'
ANAS, BOBS, SHARED = "catalog-token-of-ana", "catalog-token-of-bob", "token-of-the-team"


@dataclass(frozen=True)
class Team:
    """A server whose users may attach anything on 127.0.0.1."""

    server: Served
    rest: FakeRest
    """It takes `ANAS`, `BOBS` and `SHARED`."""
    home: Catalog
    lake: Lake
    """The shared catalog `lake`."""
    folder: str
    """In S3, with `n.csv`."""

    def attach(self, name: str, secret: str, token: str) -> list[str]:
        login = create_secret(secret, {"TYPE": "bearer", "TOKEN": token})
        return [login, f"ATTACH '{self.rest.url}' AS {name} (TYPE iceberg_rest, SECRET {secret})"]


def storage_keys(s3: S3) -> dict[str, str]:
    return {key.removeprefix("S3_"): value for key, value in s3.options.items()}


@pytest.fixture(scope="module")
def team(tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> Iterator[Team]:
    root, s3, folder = tmp_path_factory.mktemp("team"), S3.of("S3"), f"s3://lake/{unique('team')}"
    lakemoor, lake = Lakemoor(root, dead_url), Lake(root / "lake")
    write(lake.catalog, "s.t", ids([7]))
    with FakeRest(root, **s3.pyiceberg) as rest:
        rest.tokens = {ANAS, BOBS, SHARED}
        write(rest.catalog, "s.t", ids([7]), location=f"{folder}/t")
        token = {"type": "bearer", "token": SHARED, "scope": f"{rest.url}/"}
        tables = {
            "catalogs.lake": {"type": "sqlite", "uri": str(lake.folder)},
            "catalogs.remote": {"type": "iceberg_rest", "uri": rest.url, "secret": "for_admins", **s3.options},
            "secrets.for_all": token,
            "secrets.for_analysts": token | {"roles": ["auditor", "analyst"]},
            "secrets.for_admins": token | {"roles": ["admin"]},
            "secrets.files": {"type": "s3", **storage_keys(s3), "scope": f"{folder}/open", "roles": ["analyst"]},
        }
        toml = USERS + LOOPBACK + "".join(toml_table(header, keys) for header, keys in tables.items())
        with serve(lakemoor, toml) as server:
            admin = Caller(server, "http", "admin", ADMIN)
            admin.rows("CREATE SCHEMA home.s", "CREATE TABLE home.s.t AS SELECT CAST(7 AS BIGINT) AS id")
            admin.rows(create_secret("mine", {"TYPE": "s3", **storage_keys(s3)}))
            for name in ("open", "open-not"):
                admin.rows(f"COPY (SELECT 7 AS n) TO '{folder}/{name}/n.csv'")
            (file,) = lakemoor.home.rglob("catalog.db")
            yield Team(server, rest, open_catalog(file.parent), lake, folder)


@pytest.fixture
def server(team: Team) -> Served:
    team.rest.requests.clear()
    return team.server


def tokens_sent(fake: FakeRest) -> set[str]:
    return {bearer(request) for _, request in fake.requests}


class TestTwoUsers:
    @pytest.mark.parametrize("protocol", PROTOCOLS)
    @pytest.mark.parametrize(("user", "token"), [("bob", BOB), ("admin", ADMIN), ("ana", ANA)])
    def test_another_session_sees_the_same_before_and_after(
        self, team: Team, server: Served, protocol: str, user: str, token: str
    ) -> None:
        ana, other = Caller(server, protocol, "ana", ANA), Caller(server, protocol, user, token)

        def view() -> list[object]:
            listings = [
                "SELECT name FROM system.catalogs",
                "SHOW SECRETS",
                "SHOW TABLES FROM datafusion.public",
                "SELECT table_name FROM information_schema.tables WHERE table_catalog IN ('partner', 'datafusion')",
                "SHOW pruning",
            ]
            uses = [
                "FROM partner.s.t",
                "FROM partnr.s.t",
                "SHOW SCHEMAS FROM partner",
                "DETACH partner",
                "REFRESH CATALOG partner",
                "DROP SECRET login",
                f"ATTACH '{team.rest.url}' AS c (TYPE iceberg_rest, SECRET login)",
                "FROM kept",
                "DROP TABLE kept",
            ]
            return [*map(other.rows, listings), *map(other.fails, uses)]

        before = view()
        ana.rows(*team.attach("partner", "login", ANAS), SCRATCH, "SET pruning = false", "USE partner.s")
        assert view() == before
        assert (ana.rows("FROM kept"), ana.column("SHOW TABLES FROM partner.s")) == (KEPT, ["t"])

    def test_both_may_use_the_same_names(self, team: Team, server: Served) -> None:
        callers = {ANAS: Caller(server, "http", "ana", ANA), BOBS: Caller(server, "http", "bob", BOB)}
        for token, caller in callers.items():
            caller.rows(*team.attach("partner", "login", token), f"CREATE TEMP TABLE kept AS SELECT '{token[-3:]}'")
        for token, caller in callers.items():
            team.rest.requests.clear()
            assert caller.column("DESCRIBE partner.s.t", "FROM kept") == [token[-3:]]
            assert tokens_sent(team.rest) == {token}

    @pytest.mark.parametrize("table", ["read_csv('{}/open/n.csv')", "iceberg_scan('{}/t')"])
    def test_a_file_that_one_has_read_is_not_served_to_the_other(self, team: Team, server: Served, table: str) -> None:
        keys, sql = storage_keys(S3.of("S3")), f"SELECT count(*) FROM {table.format(team.folder)}"
        ana, bob = Caller(server, "http", "ana", ANA), Caller(server, "http", "bob", BOB)
        assert ana.column(create_secret("s", {"TYPE": "s3", **keys}), sql) == [1]
        # Only the secret half differs, so it must be part of any cache's key.
        bob.rows(create_secret("s", {"TYPE": "s3", **keys, "SECRET_KEY": "a-guess"}))
        bob.fails(sql, team.folder)

    def test_queries_are_listed_for_their_user_alone(self, server: Served) -> None:
        marks = {ANA: unique("mark"), BOB: unique("mark")}
        for protocol in PROTOCOLS:
            for user, token in (("ana", ANA), ("bob", BOB)):
                Caller(server, protocol, user, token).rows(f"SELECT '{marks[token]}'")
        for token in (ANA, BOB, ADMIN):
            texts = [row["sql"] for row in server.http(token).rows("SELECT sql FROM system.queries")]
            seen = {owner: texts.count(f"SELECT '{mark}'") for owner, mark in marks.items()}
            assert seen == {owner: 3 if owner == token else 0 for owner in marks}

    def test_query_ids_do_not_count_the_others_statements(self, server: Served) -> None:
        ana, newest = server.http(ANA), "SELECT max(id) AS id FROM system.queries"
        first, second = (ana.rows(newest)[0]["id"] for _ in range(2))
        server.http(BOB).rows("SELECT 1")
        assert ana.rows(newest)[0]["id"] - second == second - first

    def test_the_log_holds_no_credential(self, team: Team, server: Served) -> None:
        name = unique("c")
        Caller(server, "http", "ana", ANA).rows(*team.attach(name, "login", ANAS))
        eventually(lambda: name in server.log_file.read_text())
        log = server.log_file.read_text()
        assert [each for each in (ANA, ADMIN, ANAS, SHARED, setting("SECRET")) if each in log] == []

    @pytest.mark.parametrize("token", [BOB, ADMIN], ids=["bob", "admin"])
    def test_anothers_http_session_is_like_one_that_has_ended(self, server: Served, token: str) -> None:
        ana, other = server.http(ANA), server.http(token)
        ana.rows(SCRATCH)
        path = f"/api/v1/sessions/{ana.session}"

        def attempts() -> list[tuple[int, str]]:
            replies = other.post("FROM kept", session=ana.session), other.request("DELETE", path)
            return [(reply.status_code, reply.text) for reply in replies]

        while_open = attempts()
        assert [status for status, _ in while_open] == [404, 404]
        assert ana.rows("FROM kept") == KEPT
        assert ana.request("DELETE", path).ok
        assert attempts() == while_open
        assert ana.post("SELECT 1").status_code == 404

    def test_an_http_connection_carries_no_identity(self, server: Served) -> None:
        http = server.http(ANA)
        http.rows(SCRATCH)
        http.client.headers["Authorization"] = f"Bearer {BOB}"
        assert http.post("FROM kept").status_code == 404
        del http.client.headers["Authorization"]
        assert http.post("FROM kept").status_code == 401

    def test_a_postgres_connection_keeps_its_prepared_statements(self, server: Served) -> None:
        ana, bob = server.postgres("ana", ANA).pgconn, server.postgres("bob", BOB).pgconn
        ana.prepare(b"mine", b"SELECT 7")
        assert bob.exec_prepared(b"mine", []).status == psycopg.pq.ExecStatus.FATAL_ERROR
        assert ana.exec_prepared(b"mine", []).get_value(0, 0) == b"7"


def flight_error(call: Callable[..., object], *arguments: object) -> tuple[type, str]:
    with pytest.raises(pa.ArrowException) as failure:
        call(*arguments)
    return failure.type, str(failure.value).partition(". gRPC client debug context")[0]


@pytest.mark.parametrize("together", [False, True], ids=["two-connections", "one-connection"])
class TestFlight:
    """A proxy may send several users' calls over one connection."""

    ANA, BOB = holding(ANA), holding(BOB)

    @pytest.fixture(autouse=True)
    def _connections(self, server: Served, together: bool) -> Iterator[None]:
        with FlightCalls(server) as self.ana, FlightCalls(server) as other:
            self.bob = self.ana if together else other
            self.ana.rows(self.ANA, SCRATCH)
            yield

    def test_a_session(self) -> None:
        flight_error(self.bob.rows, self.BOB, "FROM kept")
        assert self.ana.rows(self.ANA, "FROM kept") == KEPT

    def test_a_ticket(self) -> None:
        info = self.ana.plan(self.ANA, "FROM kept")
        while_open = flight_error(self.bob.fetch, self.BOB, info)
        with suppress(pa.ArrowException):
            self.bob.cancel(self.BOB, info)
        assert self.ana.fetch(self.ANA, info) == KEPT
        assert flight_error(self.bob.fetch, self.BOB, info) == while_open

    def test_a_prepared_statement(self) -> None:
        handle = self.ana.prepare(self.ANA, "SELECT 7 AS n")
        while_open = flight_error(self.bob.plan_prepared, self.BOB, handle)
        with suppress(pa.ArrowException):
            self.bob.close_prepared(self.BOB, handle)
        assert self.ana.fetch(self.ANA, self.ana.plan_prepared(self.ANA, handle)) == KEPT
        self.ana.close_prepared(self.ANA, handle)
        assert flight_error(self.bob.plan_prepared, self.BOB, handle) == while_open

    def test_a_cookie(self) -> None:
        cookie = self.ana.cookies[0]
        flight_error(self.bob.rows, holding(BOB, cookie=cookie), "FROM kept")
        assert "Unauthenticated" in flight_error(self.bob.rows, {"cookie": cookie}, "FROM kept")[0].__name__
        assert self.bob.rows(holding(ANA, cookie=cookie), "FROM kept") == KEPT


def test_idle_sessions_end_with_an_error_and_busy_ones_go_on(lakemoor: Lakemoor) -> None:
    with serve(lakemoor, f'{USERS}[server]\nsession_idle_timeout = "2s"') as server, FlightCalls(server) as calls:

        def started(protocol: str) -> Caller:
            caller = Caller(server, protocol, "ana", ANA)
            caller.rows(SCRATCH)
            return caller

        calls.rows(holding(ANA), SCRATCH)
        idle, busy = list(map(started, PROTOCOLS)), list(map(started, PROTOCOLS))
        deadline = time.monotonic() + 2.5
        while time.monotonic() < deadline:
            assert [caller.rows("FROM kept") for caller in busy] == [KEPT] * 3
            time.sleep(0.2)
        # Nobody has come back for them, and they are gone all the same.
        eventually(lambda: [caller.rows("FROM kept") for caller in busy] and metric(server, "lakemoor_sessions") == 3)
        for caller in idle:
            caller.fails("SELECT 1")
        with FlightCalls(server) as later:
            flight_error(later.rows, holding(ANA, cookie=calls.cookies[0]), "SELECT 1")


class TestSharedSecrets:
    @pytest.mark.parametrize(
        ("token", "names"),
        [
            (BOB, {"for_all"}),
            (ANA, {"for_all", "for_analysts", "files"}),
            (ADMIN, {"for_all", "for_analysts", "for_admins", "files"}),
        ],
        ids=["bob", "ana", "admin"],
    )
    def test_they_are_listed_by_role(self, server: Served, token: str, names: set[str]) -> None:
        rows = server.http(token).rows("SHOW SECRETS")
        assert ({row["name"] for row in rows}, {tuple(row) for row in rows}) == (names, {("name", "type")})

    @pytest.mark.parametrize(("token", "name"), [(BOB, "for_all"), (ANA, "for_analysts"), (ADMIN, "for_analysts")])
    def test_they_are_used_by_name(self, team: Team, server: Served, token: str, name: str) -> None:
        server.http(token).rows(team.rest.attach(f"SECRET {name}"))
        assert tokens_sent(team.rest) == {SHARED}

    def test_a_hidden_one_is_like_a_missing_one(self, team: Team, server: Served) -> None:
        bob = Caller(server, "http", "bob", BOB)
        for sql in (team.rest.attach("SECRET {}"), "DROP SECRET {}"):
            hidden, missing = (bob.fails(sql.format(name), "not found") for name in ("for_analysts", "for_analysis"))
            assert hidden == missing.replace("for_analysis", "for_analysts", 1)
        assert team.rest.requests == []
        bob.rows(*team.attach("partner", "for_analysts", BOBS))
        assert tokens_sent(team.rest) == {BOBS}

    def test_nobody_drops_or_replaces_one_for_the_others(self, team: Team, server: Served) -> None:
        for token in (BOB, ADMIN):
            server.http(token).fails("DROP SECRET for_all", "for_all")
            server.http(token).post(f"CREATE OR REPLACE SECRET for_all (TYPE bearer, TOKEN '{BOBS}')")
        server.http(ANA).rows(team.rest.attach("SECRET for_all"))
        assert tokens_sent(team.rest) == {SHARED}

    def test_a_users_secret_does_not_reach_a_shared_catalog(self, team: Team, server: Served) -> None:
        bob = server.http(BOB)
        bob.rows(f"CREATE SECRET for_admins (TYPE bearer, TOKEN '{BOBS}')")
        assert bob.rows("SELECT id FROM remote.s.t") == [{"id": 7}]
        assert tokens_sent(team.rest) == {SHARED}

    def test_a_token_stays_within_its_scope(self, server: Served, fake: FakeRest) -> None:
        server.http(BOB).fails(fake.attach("SECRET for_all"), "outside the scope of secret")
        assert fake.requests == []

    def test_a_catalog_that_echoes_one_does_not_show_it(self, team: Team, server: Served) -> None:
        team.rest.intercept("get_config", lambda request, _: error(400, "Bad", f"got {bearer(request)}"), times=1)
        assert SHARED not in str(server.http(BOB).fails(team.rest.attach("SECRET for_all"), "got "))

    def test_a_storage_secret_serves_its_roles_within_its_scope(self, team: Team, server: Served) -> None:
        ana = server.http(ANA)
        assert ana.rows(f"FROM read_csv('{team.folder}/open/n.csv')") == KEPT
        ana.fails(f"FROM read_csv('{team.folder}/open-not/n.csv')", "is not allowed")
        ana.fails(f"FROM read_csv('{team.folder}/open/../open-not/n.csv')")
        ana.fails(f"FROM read_csv(['{team.folder}/open/n.csv', '{team.folder}/open-not/n.csv'])")
        assert '"files"' not in str(server.http(BOB).fails(f"FROM read_csv('{team.folder}/open/n.csv')", "not allowed"))

    def test_storage_keys_are_not_sent_to_the_users_endpoint(self, team: Team, server: Served) -> None:
        with S3Proxy(setting("S3")) as proxy:
            attach = f"ATTACH '{team.folder}/open' AS c (TYPE hadoop, SECRET files, S3_ENDPOINT '{proxy.url}')"
            server.http(ANA).fails(attach, "outside the scope of secret")
        assert proxy.accesses == []


CHANGES = [
    "INSERT INTO {}.s.t VALUES (8)",
    "CREATE TABLE {}.s.u (id BIGINT)",
    "CREATE TABLE {}.s.u AS SELECT 1 AS id",
    "DROP TABLE {}.s.t",
    "DROP TABLE IF EXISTS {}.s.t PURGE",
    "CREATE SCHEMA {}.other",
    "DROP SCHEMA {}.s CASCADE",
    "REFRESH CATALOG {}",
    "TEST CATALOG {}",
]


@pytest.mark.parametrize("catalog", ["home", "lake", "remote"])
class TestSharedCatalogs:
    @pytest.mark.parametrize("sql", CHANGES)
    def test_users_cannot_change_one(self, team: Team, server: Served, catalog: str, sql: str) -> None:
        peer = {"home": team.home, "lake": team.lake.catalog, "remote": team.rest.catalog}[catalog]
        assert server.http(ANA).fails(sql.format(catalog))["kind"] == "denied"
        assert (ids_in(peer.load_table("s.t")), peer.list_tables("s")) == ([7], [("s", "t")])
        assert ("other",) not in peer.list_namespaces()

    def test_users_read_it_and_cannot_replace_it(self, team: Team, server: Served, catalog: str) -> None:
        bob = Caller(server, "http", "bob", BOB)
        bob.fails(f"DETACH {catalog}")
        bob.fails(f"ATTACH '{team.rest.url}' AS {catalog.upper()} (TYPE iceberg_rest, SECRET for_all)")
        copy = f"CREATE TEMP TABLE mine AS FROM {catalog}.s.t"
        assert bob.column(copy, "INSERT INTO mine VALUES (8)", "SELECT sum(id) FROM mine") == [15]

    def test_admins_change_it(self, server: Served, catalog: str) -> None:
        schema, admin = f"{catalog}.{unique('s')}", Caller(server, "http", "admin", ADMIN)
        admin.rows(f"CREATE SCHEMA {schema}", f"REFRESH CATALOG {catalog}", f"TEST CATALOG {catalog}")
        admin.rows(f"DROP SCHEMA {schema}")


DAN = "dan-token-7e2c9a15b8d04f63"
PROCESS_TOKEN = "token-in-the-servers-environment"
BEARERS = "".join(
    toml_table("[auth.users]", user)
    for user in (
        {"name": "ana", "token": ANA, "catalog_token": ANAS},
        {"name": "bob", "token": BOB, "catalog_token": BOBS},
        {"name": "dan", "token": DAN},
    )
)


@dataclass(frozen=True)
class Bearers:
    """A server with the catalogs `sales`, for Ana and Bob, and `finance` and `unused`, for Ana."""

    server: Served
    polaris: FakeWarehouses
    issuer: FakeIssuer


class TestSessionBearer:
    @pytest.fixture(scope="class")
    @classmethod
    def bearers(cls, tmp_path_factory: pytest.TempPathFactory, dead_url: str) -> Iterator[Bearers]:
        folder = tmp_path_factory.mktemp("bearers")
        with FakeWarehouses(folder, ANAS, BOBS, PROCESS_TOKEN) as polaris, FakeIssuer() as issuer:
            toml = BEARERS + LOOPBACK + issuer.toml()
            for name, readers in {"sales": [ANAS, BOBS], "finance": [ANAS], "unused": [ANAS]}.items():
                polaris.add(*readers, PROCESS_TOKEN, name=name)
                toml += polaris.toml(name, max_staleness="0s" if name == "sales" else "1h")
            with serve(Lakemoor(folder, dead_url), toml, environment={"LAKEMOOR_TOKEN": PROCESS_TOKEN}) as server:
                yield Bearers(server, polaris, issuer)

    @pytest.fixture(autouse=True)
    def _parts(self, bearers: Bearers) -> None:
        self.server, self.polaris, self.issuer = bearers.server, bearers.polaris, bearers.issuer
        self.polaris.visits.clear()

    def sent_for(self, read: Callable[[str], object]) -> set[str]:
        self.polaris.visits.clear()
        assert read("SELECT id FROM sales.s.t") == [{"id": 7}]
        return self.polaris.tokens_seen_by("sales")

    def oidc_token(self) -> str:
        token = self.issuer.token()
        self.polaris.tokens.add(token)
        self.polaris.warehouses["sales"].readers.add(token)
        return token

    @pytest.mark.parametrize("protocol", PROTOCOLS)
    def test_each_caller_sends_their_own_token(self, protocol: str) -> None:
        oidc = self.oidc_token()
        logins = {ANAS: ("ana", ANA), BOBS: ("bob", BOB), oidc: ("carol", oidc)}
        callers = {sent: Caller(self.server, protocol, *login) for sent, login in logins.items()}
        for sent, caller in [*callers.items()] * 2:
            assert self.sent_for(caller.rows) == {sent}

    def test_a_session_sends_its_renewed_token(self) -> None:
        old, new = self.oidc_token(), self.oidc_token()
        first, renewed = self.server.http(old), self.server.http(new)
        assert self.sent_for(first.rows) == {old}
        renewed.session = first.session
        assert self.sent_for(renewed.rows) == {new}

    def test_two_sessions_of_one_user_keep_their_tokens_apart(self) -> None:
        clients = {token: self.server.http(token) for token in (self.oidc_token(), self.oidc_token())}
        for token, http in [*clients.items()] * 2:
            assert self.sent_for(http.rows) == {token}

    @pytest.mark.parametrize("protocol", PROTOCOLS)
    @pytest.mark.parametrize(("user", "token"), [("dan", DAN), ("admin", ADMIN)])
    def test_a_caller_without_one_sends_no_token(self, protocol: str, user: str, token: str) -> None:
        Caller(self.server, protocol, user, token).fails("FROM sales.s.t", "catalog_token")
        assert self.polaris.tokens_seen_by("sales") <= {""}

    def test_a_catalog_token_does_not_log_in(self) -> None:
        assert [log_in(self.server, each)[0] for each in (f"Bearer {ANAS}", basic("ana", ANAS))] == [401, 401]

    @pytest.mark.parametrize("kind", ["iceberg_rest", "polaris"])
    @pytest.mark.parametrize("token", [ANA, ADMIN], ids=["ana", "admin"])
    def test_attach_cannot_use_it(self, kind: str, token: str) -> None:
        attach = f"ATTACH '{self.polaris.url}' AS c (TYPE {kind}, WAREHOUSE 'sales', AUTH session_bearer)"
        self.server.http(token).fails(attach, "session_bearer")
        assert self.polaris.visits == []

    @pytest.mark.parametrize(
        "sql", ["SELECT id FROM finance.s.t", "DESCRIBE finance.s.t", "SHOW TABLES FROM finance.s"]
    )
    def test_what_one_has_loaded_is_not_served_to_another(self, sql: str) -> None:
        assert self.server.http(ANA).rows(sql)
        assert self.server.http(BOB).fails(sql)["kind"] == "denied"

    def test_a_catalogs_status_is_each_callers_own(self) -> None:
        ana, bob = self.server.http(ANA), self.server.http(BOB)
        status = "SELECT status FROM system.catalogs WHERE name = 'unused'"
        ana.rows("FROM unused.s.t")
        assert cells(bob.rows(status)) == {"not connected"}
        bob.fails("SHOW SCHEMAS FROM unused")
        assert cells(ana.rows(status)) == {"ready"}


def test_vended_keys_and_what_they_read_stay_with_their_caller(lakemoor: Lakemoor, tmp_path: Path) -> None:
    s3, count = S3.of("S3"), "SELECT count(*) AS n FROM sales.s.t"
    keys = {ANAS: s3.temporary_keys(), BOBS: s3.temporary_keys()}
    ana_key, bob_key = (each["s3.access-key-id"] for each in keys.values())
    with ExitStack() as stack:
        fake, proxy = stack.enter_context(FakeRest(tmp_path, **s3.pyiceberg)), stack.enter_context(S3Proxy(s3.endpoint))

        def vend(request: Request) -> dict[str, Any]:
            return {"config": {"s3.endpoint": proxy.url, "client.region": s3.region} | keys[bearer(request)]}

        fake.access, fake.etags = vend, True
        write(fake.catalog, "s.t", ids([7]), location=f"s3://lake/{unique('t')}")
        options = {"type": "iceberg_rest", "uri": fake.url, "auth": "session_bearer", "max_staleness": "1h"}
        server = stack.enter_context(serve(lakemoor, BEARERS + toml_table("catalogs.sales", options)))
        ana, bob = server.http(ANA), server.http(BOB)

        def keys_for(rows: Callable[[str], object]) -> set[str]:
            proxy.accesses.clear()
            assert rows("FROM sales.s.t") == [{"id": 7}]
            return proxy.keys_for("/")

        assert (keys_for(ana.rows), ana.rows(count)) == ({ana_key}, [{"n": 1}])
        proxy.gate = lambda access: refusal(403, "AccessDenied") if access.key == bob_key else None
        for sql in ("FROM sales.s.t", count, 'FROM sales.s."t$files"'):
            bob.fails(sql, "AccessDenied")
        proxy.gate = lambda _: None
        assert keys_for(bob.rows) == {bob_key}
        assert keys_for(ana.rows) <= {ana_key}
        first_of_bob = next(request for request in fake.received("load_table") if bearer(request) == BOBS)
        assert "If-None-Match" not in first_of_bob.headers


def test_a_real_catalog_takes_the_callers_oidc_token(lakemoor: Lakemoor) -> None:
    service = kinds.rest_with_sigv4()
    schema = service.new_schema()
    write(service.peer, f"{schema}.t", ids([7]), location=service.location_of(schema, "t"))
    options = {"type": "iceberg_rest", "uri": setting("REST_AUTH"), "auth": "session_bearer"}
    catalog = toml_table("catalogs.guarded", options | S3.of("REST_AUTH_S3").options)
    with serve(lakemoor, BEARERS + real_provider() + catalog) as server:
        for protocol in PROTOCOLS:
            assert Caller(server, protocol, "anyone", real_token()).column(f"FROM guarded.{schema}.t") == [7]
        server.http(ANA).fails(f"FROM guarded.{schema}.t", "403")
