"""`polaris-auto`: warehouses that nobody declared, found with the caller's token."""

import time
from collections.abc import Iterator

import pytest

from tests.server.callers import Caller
from tests.server.wire import PROTOCOLS
from tests.support.connection import toml_table
from tests.support.fake_rest import refuse
from tests.support.fake_warehouses import FakeWarehouses, Warehouse
from tests.support.lakemoor import Lakemoor, cells
from tests.support.served import ADMIN, ANA, BOB, FREE_PORTS, Http, Served, serve
from tests.support.testbed import unique

ROOT, DAN = "root-token-0d7b4e91c3a5f628", "dan-token-7e2c9a15b8d04f63"
ANAS, BOBS, ROOTS, SHARED = "polaris-of-ana", "polaris-of-bob", "polaris-of-root", "polaris-of-everyone"
USERS = "".join(
    toml_table("[auth.users]", user)
    for user in (
        {"name": "ana", "token": ANA, "catalog_token": ANAS},
        {"name": "bob", "token": BOB, "catalog_token": BOBS},
        {"name": "root", "token": ROOT, "catalog_token": ROOTS, "roles": ["admin"]},
        {"name": "dan", "token": DAN, "catalog_token": "polaris-revoked-this"},
    )
)
SEVEN = [{"id": 7}]
NAMINGS = {
    "table": "SELECT id FROM {}.s.t",
    "describe": "DESCRIBE {}.s.t",
    "use-schema": "USE {}.s",
    "use-catalog": "USE CATALOG {}",
    "show-schemas": "SHOW SCHEMAS FROM {}",
}


def automatic(**options: str) -> str:
    return toml_table("query", {"catalog_discovery": "polaris-auto"} | options)


def discovered(http: Http) -> list[str]:
    return [row["name"] for row in http.rows("SHOW CATALOGS") if row["origin"] == "discovered"]


@pytest.fixture(scope="module")
def polaris(tmp_path_factory: pytest.TempPathFactory) -> Iterator[FakeWarehouses]:
    with FakeWarehouses(tmp_path_factory.mktemp("polaris"), ANAS, BOBS, ROOTS, SHARED) as fake:
        fake.add(ANAS, BOBS, SHARED, name="sales", number=1)
        yield fake


@pytest.fixture
def finance(polaris: FakeWarehouses) -> Warehouse:
    """Closed to Bob."""
    polaris.visits.clear()
    return polaris.add(ANAS, ROOTS, SHARED)


@pytest.fixture(scope="module")
def server(tmp_path_factory: pytest.TempPathFactory, dead_url: str, polaris: FakeWarehouses) -> Iterator[Served]:
    lakemoor = Lakemoor(tmp_path_factory.mktemp("discovery"), dead_url)
    with serve(lakemoor, USERS + polaris.toml("sales") + automatic()) as served:
        yield served


@pytest.mark.parametrize("naming", NAMINGS)
def test_naming_a_warehouse_adds_it_to_the_session(server: Served, finance: Warehouse, naming: str) -> None:
    finance.catalog.create_namespace("default")
    ana = server.http(ANA)
    assert discovered(ana) == []
    ana.rows(NAMINGS[naming].format(finance.name))
    listed = {"name": finance.name, "type": "polaris", "origin": "discovered", "status": "ready"}
    assert listed in ana.rows("SHOW CATALOGS")


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_it_is_probed_once_with_the_callers_token(
    server: Served, polaris: FakeWarehouses, finance: Warehouse, protocol: str
) -> None:
    ana = Caller(server, protocol, "ana", ANA)
    assert ana.rows(f"{finance.select} JOIN {finance.name}.s.t AS u USING (id)") == SEVEN
    assert ana.rows(finance.select) == SEVEN
    assert (finance.counts()["get_config"], polaris.tokens_seen_by(finance.name)) == (1, {ANAS})


def test_it_behaves_like_a_declared_catalog(server: Served, polaris: FakeWarehouses, finance: Warehouse) -> None:
    ana, other = server.http(ANA), polaris.add(ANAS, number=20)
    joined = f"SELECT a.id + b.id + c.id AS n FROM sales.s.t a, {finance.name}.s.t b, {other.name}.s.t c"
    assert ana.rows(joined) == [{"n": 28}]
    tables = f"SELECT table_name FROM information_schema.tables WHERE table_catalog = '{finance.name}'"
    assert cells(ana.rows(f"{tables} AND table_schema = 's'")) == {"t"}
    assert "unknown catalog" not in ana.fails(f"FROM {finance.name}.s.absent", "absent")["message"]
    ana.rows(f"USE {finance.name}.s")
    assert ana.rows("SELECT id FROM t") == SEVEN


def test_only_admins_may_change_it(server: Served, finance: Warehouse) -> None:
    insert = f"INSERT INTO {finance.name}.s.t VALUES (8)"
    assert (server.http(ANA).fails(insert)["kind"], finance.counts()["commit"]) == ("denied", 0)
    assert server.http(ROOT).rows(insert) == [{"count": 1}]


def test_it_joins_no_other_session(server: Served, polaris: FakeWarehouses, finance: Warehouse) -> None:
    assert server.http(ANA).rows(finance.select) == SEVEN
    assert [discovered(server.http(token)) for token in (ANA, BOB, ROOT)] == [[], [], []]
    polaris.visits.clear()
    server.http(BOB).fails(finance.select, "unknown catalog")
    assert polaris.tokens_seen_by(finance.name) == {BOBS}


def test_one_callers_denial_does_not_hide_it_from_another(server: Served, finance: Warehouse) -> None:
    server.http(BOB).fails(finance.select, "unknown catalog")
    assert server.http(ANA).rows(finance.select) == SEVEN


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize("at_once", [False, True], ids=["denied-listing", "denied-configuration"])
def test_denied_and_missing_look_alike(
    server: Served, polaris: FakeWarehouses, finance: Warehouse, naming: str, at_once: bool
) -> None:
    if at_once:
        finance.intercept("get_config", refuse(403, "ForbiddenException", "not for you"))
    denied, missing, sql = server.http(BOB), server.http(BOB), NAMINGS[naming].format(finance.name)
    assert discovered(denied) == discovered(missing) == []
    first = denied.fails(sql, "unknown catalog", finance.name)
    del polaris.warehouses[finance.name]
    assert missing.fails(sql) == first
    assert denied.rows("SHOW CATALOGS") == missing.rows("SHOW CATALOGS")


def test_a_grant_on_one_table_is_enough_for_that_table(server: Served, finance: Warehouse) -> None:
    finance.table_readers = {BOBS}
    server.http(BOB).fails(f"SHOW SCHEMAS FROM {finance.name}", "unknown catalog")
    server.http(BOB).fails(f"FROM {finance.name}.s.absent", "unknown catalog")
    bob = server.http(BOB)
    assert (bob.rows(finance.select), discovered(bob)) == (SEVEN, [finance.name])


@pytest.mark.parametrize(
    ("operation", "status", "kind"),
    [
        ("get_config", 401, "NotAuthorizedException"),
        ("get_config", 404, "MissingOrInvalidRealm"),
        ("get_config", 501, "ServerError"),
        ("list_namespaces", 501, "ServerError"),
    ],
)
def test_other_failures_are_reported_as_they_are(
    server: Served, finance: Warehouse, operation: str, status: int, kind: str
) -> None:
    ana, sql = server.http(ANA), f"SHOW SCHEMAS FROM {finance.name}"
    assert discovered(ana) == []
    finance.intercept(operation, refuse(status, kind, "the real reason"))
    assert "unknown catalog" not in ana.fails(sql, "the real reason")["message"]
    finance.intercept(operation, lambda _, proceed: proceed())
    assert "s" in cells(ana.rows(sql))


def test_a_refused_token_is_not_shown(server: Served, finance: Warehouse) -> None:
    error = server.http(DAN).fails(finance.select, "401")
    assert "polaris-revoked-this" not in f"{error}{server.log()}"


def test_a_caller_without_a_catalog_token_sends_no_other(
    server: Served, polaris: FakeWarehouses, finance: Warehouse
) -> None:
    server.http(ADMIN).fails(finance.select)
    assert polaris.tokens_seen_by(finance.name) <= {""}


def test_known_and_shorter_names_are_not_probed(server: Served, polaris: FakeWarehouses, finance: Warehouse) -> None:
    ana = server.http(ANA)
    for table in (finance.name, f"{finance.name}.t", "home.default.absent", "datafusion.public.absent"):
        ana.fails(f"FROM {table}")
    assert polaris.visits == []
    assert (ana.rows("SELECT id FROM SALES.s.t"), discovered(ana)) == ([{"id": 1}], [])
    assert {visit.warehouse for visit in polaris.visits} == {"sales"}


@pytest.mark.parametrize("name", ["x&warehouse={}", "../{}", "{}#x", "{} "])
def test_a_name_is_sent_as_it_is(server: Served, polaris: FakeWarehouses, finance: Warehouse, name: str) -> None:
    server.http(ANA).fails(f'FROM "{name.format(finance.name)}".s.t', "unknown catalog")
    assert {visit.warehouse for visit in polaris.visits} == {name.format(finance.name)}


def test_it_is_checked_again_after_the_ttl(lakemoor: Lakemoor, polaris: FakeWarehouses) -> None:
    kept, dropped, revoked, granted = polaris.add(ANAS), polaris.add(ANAS), polaris.add(ANAS), polaris.add()
    with serve(lakemoor, USERS + polaris.toml("sales", max_staleness="1h") + automatic(discovery_ttl="1s")) as server:
        ana, inside = server.http(ANA), server.http(ANA)
        inside.rows(f"USE {dropped.name}.s")
        assert inside.rows("SELECT id FROM t") == SEVEN
        assert [ana.rows(each.select) for each in (kept, dropped, revoked)] == [SEVEN] * 3
        ana.fails(granted.select, "unknown catalog")
        del polaris.warehouses[dropped.name]
        revoked.readers, granted.readers = set(), {ANAS}
        time.sleep(1.1)
        assert ana.rows(kept.select) == ana.rows(granted.select) == SEVEN
        for each in (dropped, revoked):
            ana.fails(each.select, "unknown catalog")
        assert set(discovered(ana)) == {kept.name, granted.name}
        inside.fails("SELECT id FROM t", "unknown catalog")


def test_it_takes_the_options_but_not_the_prefix_schemas_or_secret(
    lakemoor: Lakemoor, polaris: FakeWarehouses, finance: Warehouse
) -> None:
    sales = polaris.toml("sales", prefix="sales", schemas=["other"], secret="everyone", read_only=True)
    secret = toml_table("secrets.everyone", {"type": "bearer", "token": SHARED, "scope": f"{polaris.url}/"})
    del finance.config["overrides"]["prefix"]
    finance.config["defaults"]["prefix"] = finance.name
    with serve(lakemoor, USERS + sales + secret + automatic()) as server:
        assert server.http(ROOT).rows(finance.select) == SEVEN
        server.http(ROOT).fails(f"INSERT INTO {finance.name}.s.t VALUES (8)", "read-only")
        for token in (BOB, ADMIN):
            server.http(token).fails(finance.select)
    assert {visit.token for visit in polaris.visits} - {""} == {ROOTS, BOBS}


@pytest.mark.parametrize("query", ["", '[query]\ncatalog_discovery = "static"'], ids=["default", "static"])
def test_nothing_is_probed_unless_asked_for(
    lakemoor: Lakemoor, polaris: FakeWarehouses, finance: Warehouse, query: str
) -> None:
    with serve(lakemoor, USERS + polaris.toml("sales") + query) as server:
        for sql in NAMINGS.values():
            server.http(ANA).fails(sql.format(finance.name), *["unknown catalog"] * ("USE {}.s" not in sql))
    assert polaris.visits == []


@pytest.mark.parametrize(
    "options",
    [{"default_catalog": "sales"}, {"default_catalog": "other", "discovery_catalog": "sales"}],
    ids=["the-default", "the-named"],
)
def test_which_of_two_servers_is_probed(
    lakemoor: Lakemoor, polaris: FakeWarehouses, finance: Warehouse, dead_url: str, options: dict[str, str]
) -> None:
    other = toml_table("catalogs.other", {"type": "iceberg_rest", "uri": dead_url})
    with serve(lakemoor, USERS + other + polaris.toml("sales") + automatic(**options)) as server:
        assert server.http(ANA).rows(finance.select) == SEVEN


@pytest.mark.parametrize(
    ("catalogs", "named"),
    [([], None), (["a", "b"], None), (["a"], "absent"), (["a"], "home")],
    ids=["none", "two", "unknown", "not-rest"],
)
def test_without_one_server_to_probe_it_does_not_start(
    lakemoor: Lakemoor, polaris: FakeWarehouses, catalogs: list[str], named: str | None
) -> None:
    query = automatic(discovery_catalog=named) if named else automatic()
    file = lakemoor.configure("".join(map(polaris.toml, catalogs)) + query)
    lakemoor.command("serve", *FREE_PORTS, timeout=10).failed(str(file), "discovery_catalog")


def test_the_embedded_shell_discovers_too(lakemoor: Lakemoor, polaris: FakeWarehouses, finance: Warehouse) -> None:
    lakemoor.configure(polaris.toml("sales") + automatic())
    lakemoor.environment["LAKEMOOR_TOKEN"] = ANAS
    rows, catalogs = lakemoor.run(finance.select, "SHOW CATALOGS").succeeded().results
    assert (rows, [row["name"] for row in catalogs if row["origin"] == "discovered"]) == (SEVEN, [finance.name])
    lakemoor.run(f"FROM {unique('w')}.s.t").failed("unknown catalog")
