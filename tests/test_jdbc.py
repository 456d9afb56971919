"""The `jdbc` catalog on PostgreSQL and MariaDB: logging in, TLS, lost connections, and other clients' tables."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.support.connection import Connection, Value
from tests.support.database import SERVERS, Database, new_database
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor, cells, first_column
from tests.support.relay import Relay
from tests.support.testbed import setting

AWKWARD = "p@ss:w/rd?#&=+ %é"
WRONG = "not-the-password"
ROUND_TRIP = ["CREATE SCHEMA c.s", "CREATE TABLE c.s.t AS SELECT 7 AS id", "SELECT id FROM c.s.t"]

postgres = pytest.mark.parametrize("database", ["postgres"], indirect=True)
mariadb = pytest.mark.parametrize("database", ["mariadb"], indirect=True)


@pytest.fixture(params=SERVERS)
def database(request: pytest.FixtureRequest) -> Iterator[Database]:
    with new_database(request.param) as made:
        yield made


@pytest.fixture
def warehouse(tmp_path: Path) -> str:
    return f"file://{tmp_path}/warehouse"


def attach(url: str, **options: Value) -> str:
    (statement,) = Connection("jdbc", url, options).attach("c")
    return statement


def respelled(url: str) -> str:
    return url.replace("postgresql:", "postgres:").replace("mysql:", "mariadb:")


def test_the_spellings_of_a_url(lakemoor: Lakemoor, database: Database) -> None:
    user = database.for_new_user(password=AWKWARD)
    parameters = f"jdbc:{user.bare_url}?user={user.user}&password={quote(AWKWARD, safe='')}"
    for url in (user.url, respelled(user.url), parameters):
        assert "c" in cells(lakemoor.rows(attach(url), "SHOW CATALOGS"))


@pytest.mark.parametrize("way", ["attach", "toml"])
def test_a_basic_secret(lakemoor: Lakemoor, database: Database, warehouse: str, way: str) -> None:
    user = database.for_new_user(password=AWKWARD)
    secret = {"TYPE": "basic", "USERNAME": user.user, "PASSWORD": AWKWARD}
    catalog = Connection("jdbc", user.bare_url, {"WAREHOUSE": warehouse}, secret, [f"jdbc:{respelled(user.bare_url)}"])
    assert lakemoor.column(*catalog.set_up(lakemoor, "c", way), *ROUND_TRIP) == [7]


def test_a_shared_secret_is_not_sent_to_another_server(lakemoor: Lakemoor, database: Database) -> None:
    secret = {"TYPE": "basic", "USERNAME": database.user, "PASSWORD": database.password}
    with Relay(database.address) as relay:
        elsewhere = database.bare_url.replace(database.address, relay.address)
        lakemoor.configure(Connection("jdbc", elsewhere, {}, secret, [database.bare_url]).toml("c"))
        lakemoor.run("SHOW SCHEMAS FROM c").failed("outside the scope of secret")
    assert relay.clients == []


@postgres
def test_the_parameters_in_urls_from_hosted_databases(lakemoor: Lakemoor, database: Database) -> None:
    url = f"{database.url}?sslmode=require&channel_binding=require&application_name=nightly"
    with lakemoor.session(attach(url)):
        names = database.execute(f"SELECT application_name FROM pg_stat_activity WHERE datname = '{database.name}'")
        assert ("nightly",) in names
    lakemoor.run(attach(f"{database.url}?sslmode=disable&channel_binding=require")).failed("channel binding")


@postgres
def test_the_systems_authorities_do_not_vouch_for_a_private_one(lakemoor: Lakemoor, database: Database) -> None:
    lakemoor.run(attach(f"{database.url}?sslrootcert=system")).failed("invalid peer certificate")


def test_a_wrong_password(lakemoor: Lakemoor, database: Database) -> None:
    url = replace(database, password=WRONG).url
    said = "password authentication failed" if database.server == "postgres" else "Access denied"
    phrases = ["Failed to list namespaces", 'step "authenticate" failed', said, "credentials: ", "Hint:"]
    lakemoor.run(attach(url)).failed(*phrases).hides(WRONG)
    lakemoor.configure(Connection("jdbc", url).toml("c"))
    (steps,) = lakemoor.run("TEST CATALOG c").succeeded().hides(WRONG).results
    assert [(row["step"], row["ok"]) for row in steps] == [("reach", True), ("authenticate", False)]


def test_a_server_that_is_down(lakemoor: Lakemoor, database: Database, dead_url: str) -> None:
    address = dead_url.removeprefix("http://")
    outcome = lakemoor.run(attach(database.url.replace(database.address, address)))
    outcome.failed('step "reach" failed', address).hides(database.password)


def test_a_missing_database(lakemoor: Lakemoor, database: Database) -> None:
    lakemoor.run(attach(replace(database, name="absent_one").url)).failed("absent_one").hides(database.password)


@pytest.mark.parametrize(
    ("url", "phrase"),
    [
        ("postgresql://ana:{password}@{address}/db?sslmdoe=require", "unknown parameter"),
        ("postgresql://{address}/db?password={password}&sslmode=sometimes", "verify-full"),
        ("postgresql://ana:{password}@{address}x/db", "URL"),
        ("jdbc:oracle://ana:{password}@{address}/db", "postgresql"),
    ],
)
def test_a_bad_url_is_refused_without_its_password(lakemoor: Lakemoor, dead_url: str, url: str, phrase: str) -> None:
    url = url.format(password=WRONG, address=dead_url.removeprefix("http://"))
    lakemoor.run(attach(url)).failed(phrase).hides(WRONG)
    lakemoor.configure(Connection("jdbc", url).toml("c"))
    lakemoor.run("SHOW SCHEMAS FROM c").failed(phrase).hides(WRONG)


def test_the_password_is_shown_nowhere(lakemoor: Lakemoor, database: Database) -> None:
    user = database.for_new_user(password="opening sesame")
    by_parameter = f"{user.bare_url}?user={user.user}&password={user.password}"
    shown = ["SHOW CATALOGS", "TEST CATALOG c", "SELECT * FROM system.catalogs", "SELECT * FROM system.queries"]
    for url in (user.url, by_parameter):
        lakemoor.run(attach(url), *shown).succeeded().hides(*user.password.split())
        lakemoor.run(attach(url, WAREHOSE="x")).failed("WAREHOSE").hides(*user.password.split())


@pytest.mark.parametrize("query", ["", "?sslmode=prefer", "?sslmode=require"])
def test_tls_is_used_where_it_is_offered(lakemoor: Lakemoor, database: Database, query: str) -> None:
    lakemoor.run(attach(database.for_new_user("tls").url + query)).succeeded()


def test_tls_can_be_turned_off(lakemoor: Lakemoor, database: Database) -> None:
    lakemoor.run(attach(f"{database.url}?sslmode=disable")).succeeded()
    lakemoor.run(attach(f"{database.for_new_user('tls').url}?sslmode=disable")).failed('step "authenticate" failed')


@postgres
def test_required_tls_never_falls_back(lakemoor: Lakemoor, database: Database) -> None:
    url = database.for_new_user("plain").url
    lakemoor.run(attach(f"{url}?sslmode=disable")).succeeded()
    lakemoor.run(attach(f"{url}?sslmode=require")).failed("pg_hba.conf")


@pytest.mark.parametrize("mode", ["verify-ca", "verify-full"])
def test_the_authority_is_checked(lakemoor: Lakemoor, database: Database, mode: str) -> None:
    url = f"{database.for_new_user('tls').url}?sslmode={mode}"
    stranger = setting("MARIADB_CA" if database.server == "postgres" else "POSTGRES_CA")
    lakemoor.run(attach(f"{url}&sslrootcert={database.ca}")).succeeded()
    lakemoor.run(attach(url, CA_CERT=str(database.ca))).succeeded()
    lakemoor.run(attach(url)).failed("certificate", "CA_CERT")
    lakemoor.run(attach(url, CA_CERT=stranger)).failed("certificate")


def test_only_verify_full_checks_the_name(lakemoor: Lakemoor, database: Database) -> None:
    url, ca = database.url.replace("127.0.0.1", "localhost"), str(database.ca)
    lakemoor.run(attach(f"{url}?sslmode=verify-ca", CA_CERT=ca)).succeeded()
    lakemoor.run(attach(f"{url}?sslmode=verify-full", CA_CERT=ca)).failed("certificate", "localhost")
    lakemoor.run(attach(url, CA_CERT=ca)).failed("certificate", "localhost")


@mariadb
def test_the_mysql_spellings_of_tls(lakemoor: Lakemoor, database: Database) -> None:
    url = f"jdbc:{database.for_new_user('tls').url}"
    for query in ("sslMode=REQUIRED", "useSSL=true", f"sslMode=VERIFY_IDENTITY&sslrootcert={database.ca}"):
        lakemoor.run(attach(f"{url}?{query}")).succeeded()
    lakemoor.run(attach(f"{url}?sslMode=VERIFY_IDENTITY")).failed("certificate")
    for query in ("sslMode=DISABLED", "useSSL=false"):
        lakemoor.run(attach(f"{url}?{query}")).failed("Access denied")


def test_a_client_certificate(lakemoor: Lakemoor, database: Database) -> None:
    url, ca = database.for_new_user("cert").url, str(database.ca)
    pair = {
        "CLIENT_CERT": str(database.ca.with_name("client.pem")),
        "CLIENT_KEY": str(database.ca.with_name("client.key")),
    }
    lakemoor.run(attach(url, CA_CERT=ca, **pair)).succeeded()
    lakemoor.run(attach(url, CA_CERT=ca)).failed("Failed to list namespaces")


@pytest.mark.parametrize("ended_by", ["server", "network"])
def test_a_lost_connection_is_replaced(lakemoor: Lakemoor, database: Database, warehouse: str, ended_by: str) -> None:
    user = database.for_new_user()
    with Relay(database.address) as relay:
        url = user.url.replace(database.address, relay.address)
        with lakemoor.session(attach(url, WAREHOUSE=warehouse), *ROUND_TRIP) as session:
            for statement in ("INSERT INTO c.s.t VALUES (8)", "CREATE SCHEMA c.other", "SELECT sum(id) FROM c.s.t"):
                if ended_by == "server":
                    assert database.end_sessions_of(user.user) > 0
                else:
                    relay.drop_connections()
                rows = session.rows(statement)
    assert first_column(rows) == [15]


@pytest.mark.parametrize("change", ["INSERT INTO c.s.t VALUES (8)", "CREATE TABLE c.s.u AS SELECT 8 AS id"])
def test_a_commit_whose_reply_is_lost(lakemoor: Lakemoor, database: Database, warehouse: str, change: str) -> None:
    with Relay(database.address) as relay:
        url = f"{database.url.replace(database.address, relay.address)}?sslmode=disable"
        with lakemoor.session(attach(url, WAREHOUSE=warehouse), *ROUND_TRIP) as session:
            relay.lose_reply_to = b".metadata.json"
            assert session.rows(change) == [{"count": 1}]
        assert relay.lose_reply_to is None
    peer = database.pyiceberg(warehouse)
    assert sorted(id for name in peer.list_tables("s") for id in ids_in(peer.load_table(name))) == [7, 8]


def test_pyiceberg_opens_a_catalog_that_we_began(lakemoor: Lakemoor, database: Database, warehouse: str) -> None:
    lakemoor.run(attach(database.url, WAREHOUSE=warehouse), *ROUND_TRIP, "CREATE SCHEMA c.empty").succeeded()
    peer = database.pyiceberg(warehouse)
    assert sorted(peer.list_namespaces()) == [("empty",), ("s",)]
    peer.load_table("s.t").append(ids([8]))
    write(peer, "s.u", ids([9]))
    assert lakemoor.column(attach(database.url), "FROM c.s.t UNION ALL FROM c.s.u ORDER BY id") == [7, 8, 9]


def test_processes_that_begin_a_catalog_at_once(lakemoor: Lakemoor, database: Database) -> None:
    names = [f"s{number}" for number in range(4)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: lakemoor.run(attach(database.url), f"CREATE SCHEMA c.{name}").succeeded(), names))
    assert set(names) <= cells(lakemoor.rows(attach(database.url), "SHOW SCHEMAS FROM c"))


def test_a_user_who_may_only_select(lakemoor: Lakemoor, database: Database, warehouse: str) -> None:
    lakemoor.run(attach(database.url, WAREHOUSE=warehouse), *ROUND_TRIP).succeeded()
    reader = database.for_new_user()
    on_all = "ALL TABLES IN SCHEMA public" if database.server == "postgres" else f"{database.name}.*"
    rights = "CREATE ON SCHEMA public" if database.server == "postgres" else f"ALL ON {on_all}"
    database.execute(f"REVOKE {rights} FROM {reader.user}", f"GRANT SELECT ON {on_all} TO {reader.user}")
    lakemoor.run(attach(reader.url), "INSERT INTO c.s.t VALUES (8)").failed("denied")
    assert lakemoor.column(attach(reader.url), "SELECT id FROM c.s.t") == [7]


def test_read_only_creates_nothing_in_the_database(lakemoor: Lakemoor, database: Database) -> None:
    lakemoor.run(attach(database.url, READ_ONLY=True), "SHOW SCHEMAS FROM c")
    here = f"table_schema IN ('public', '{database.name}')"
    assert database.execute(f"SELECT table_name FROM information_schema.tables WHERE {here}") == []


def test_catalog_name_chooses_among_several(lakemoor: Lakemoor, database: Database, warehouse: str) -> None:
    for number, name in enumerate(["north", "south"]):
        peer = database.pyiceberg(f"{warehouse}/{name}", name)
        peer.create_namespace("s")
        write(peer, "s.t", ids([number]))
        assert lakemoor.column(attach(database.url, CATALOG_NAME=name), "SELECT id FROM c.s.t") == [number]
    lakemoor.run(attach(database.url, CATALOG_NAME="north"), "DROP TABLE c.s.t").succeeded()
    assert ids_in(peer.load_table("s.t")) == [1]


def test_the_older_layout_without_a_type_column(lakemoor: Lakemoor, database: Database, warehouse: str) -> None:
    lakemoor.run(attach(database.url, WAREHOUSE=warehouse), *ROUND_TRIP).succeeded()
    database.execute("ALTER TABLE iceberg_tables DROP COLUMN IF EXISTS iceberg_type")
    statements = ["INSERT INTO c.s.t VALUES (8)", "CREATE TABLE c.s.u AS FROM c.s.t", "SELECT sum(id) FROM c.s.u"]
    assert lakemoor.column(attach(database.url, WAREHOUSE=warehouse), *statements) == [15]


@postgres
def test_current_schema_holds_the_catalogs_tables(lakemoor: Lakemoor, database: Database, warehouse: str) -> None:
    database.execute("CREATE SCHEMA iceberg")
    assert lakemoor.column(attach(f"{database.url}?currentSchema=iceberg", WAREHOUSE=warehouse), *ROUND_TRIP) == [7]
    assert database.execute("SELECT table_name FROM iceberg.iceberg_tables") == [("t",)]


def test_names_that_differ_by_case_in_a_catalog_that_we_began(
    lakemoor: Lakemoor, database: Database, warehouse: str
) -> None:
    lakemoor.run(attach(database.url), "CREATE SCHEMA c.s").succeeded()
    for number, name in enumerate(["Orders", "ORDERS"]):
        write(database.pyiceberg(warehouse), f"s.{name}", ids([number]))
    assert lakemoor.column(attach(database.url), "DROP TABLE c.s.Orders", "SELECT id FROM c.s.ORDERS") == [1]


@mariadb
def test_a_collation_that_ignores_case_and_accents(lakemoor: Lakemoor, database: Database, warehouse: str) -> None:
    peer = database.pyiceberg(warehouse)
    peer.create_namespace("Sales")
    table = write(peer, "Sales.Résumé", ids([7]))
    opening = attach(database.url, WAREHOUSE=warehouse)
    # The server would match all of these names to that table.
    for statement in ("SELECT * FROM c.Sales.resume", "DROP TABLE c.Sales.resume", 'DROP TABLE c."Sales "."Résumé"'):
        lakemoor.run(opening, statement).failed("not found")
    lakemoor.run(opening, 'INSERT INTO c.sales."résumé" VALUES (8)', "CREATE TABLE c.SALES.u (a INT)").succeeded()
    assert ids_in(table) == [7, 8]
    names = database.execute("SELECT table_namespace, table_name FROM iceberg_tables")
    assert sorted(names) == [("Sales", "Résumé"), ("Sales", "u")]


@mariadb
def test_such_a_collation_opens_no_hidden_schema(lakemoor: Lakemoor, database: Database, warehouse: str) -> None:
    peer = database.pyiceberg(warehouse)
    peer.create_namespace("privé")
    write(peer, "privé.t", ids([7]))
    lakemoor.run(attach(database.url, SCHEMAS=["prive"]), "SELECT * FROM c.prive.t").failed("prive")
