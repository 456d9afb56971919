"""Where the server listens, and TLS."""

import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
import requests
from adbc_driver_flightsql import dbapi

from tests.server.probes import computing
from tests.server.wire import PATIENCE, PROTOCOLS, dial, http_request, until_closed
from tests.support.certificates import Authority
from tests.support.lakemoor import Lakemoor
from tests.support.served import ANA, FREE_PORTS, USERS, Served, eventually, serve


@pytest.fixture(scope="module")
def authority(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def secure(tmp_path_factory: pytest.TempPathFactory, dead_url: str, authority: Authority) -> Iterator[Served]:
    certificate, key = authority.issue()
    lakemoor = Lakemoor(tmp_path_factory.mktemp("secure"), dead_url)
    with serve(
        lakemoor, f"{USERS}[server]\nclient_timeout = '2s'", "--tls-cert", certificate, "--tls-key", key
    ) as served:
        yield served


@pytest.fixture
def taken() -> Iterator[list[str]]:
    """Flags for ports that are in use, so that no test can come to listen beyond loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield [str(listener.getsockname()[1]) if each == "0" else each for each in FREE_PORTS]


def test_it_listens_on_loopback(server: Served) -> None:
    urls = [url.rpartition(":")[0] for url in (server.http_url, server.flight_url, server.pg_url)]
    assert urls == ["http://127.0.0.1", "grpc://127.0.0.1", "postgresql://127.0.0.1"]


def test_plain_text_beyond_loopback_is_refused_before_binding(lakemoor: Lakemoor, taken: list[str]) -> None:
    outcome = lakemoor.command("serve", "--listen", "0.0.0.0", *taken).failed("--allow-plaintext", "--tls-cert")
    assert outcome.stdout == ""
    assert "in use" not in outcome.stderr


def test_tls_or_the_flag_allows_it(lakemoor: Lakemoor, taken: list[str], authority: Authority) -> None:
    certificate, key = authority.issue()
    for flags in (["--allow-plaintext"], ["--tls-cert", certificate, "--tls-key", key]):
        lakemoor.command("serve", "--listen", "0.0.0.0", *taken, *flags).failed("in use", taken[1])


def test_bad_certificates_are_named(lakemoor: Lakemoor, taken: list[str], authority: Authority, tmp_path: Path) -> None:
    (certificate, key), (_, other_key) = authority.issue(), authority.issue()
    lakemoor.command("serve", *taken, "--tls-cert", tmp_path / "absent.pem", "--tls-key", key).failed("absent.pem")
    lakemoor.command("serve", *taken, "--tls-cert", certificate, "--tls-key", other_key).failed("key")
    assert lakemoor.command("serve", *taken, "--tls-cert", certificate).status == 2


def test_https(secure: Served, authority: Authority) -> None:
    assert secure.http_url.startswith("https://")
    http = secure.http(ANA)
    with pytest.raises(requests.exceptions.SSLError):
        http.post("SELECT 1")
    http.client.verify = str(authority.certificate)
    assert http.rows("SELECT 1 AS a") == [{"a": 1}]
    with dial(secure, "http") as connection:
        connection.sendall(http_request(b'{"sql": "SELECT 1"}'))
        assert b"rows" not in until_closed(connection)


def test_flight(secure: Served, authority: Authority) -> None:
    assert secure.flight_url.startswith("grpc+tls://")
    trust = {"adbc.flight.sql.client_option.tls_root_certs": authority.certificate.read_text()}
    with secure.flight(ANA, **trust).cursor() as cursor:
        cursor.execute("SELECT 1")
        assert cursor.fetchall() == [(1,)]
    header = {"adbc.flight.sql.authorization_header": f"Bearer {ANA}"}
    plain = secure.flight_url.replace("+tls", "")
    with pytest.raises(dbapi.OperationalError), dbapi.connect(plain, header, autocommit=True) as connection:
        connection.adbc_get_table_types()


def test_postgres(secure: Served, authority: Authority) -> None:
    connection = secure.postgres("ana", ANA, sslmode="verify-full", sslrootcert=authority.certificate)
    assert connection.execute("SELECT 1").fetchall() == [(1,)]
    with pytest.raises(psycopg.OperationalError, match="TLS") as raised:
        secure.postgres("ana", ANA, sslmode="disable")
    assert not raised.value.pgconn.used_password


@pytest.mark.parametrize("cancel", ["cancel_safe", "cancel"], ids=["encrypted", "as-psql-does"])
def test_postgres_cancels(secure: Served, cancel: str) -> None:
    connection, other, sql = *(secure.postgres("ana", ANA, sslmode="require") for _ in range(2)), computing()
    with ThreadPoolExecutor(1) as pool:
        connection.execute("SET statement_timeout = '30s'")
        result = pool.submit(connection.execute, sql)
        eventually(lambda: (sql,) in other.execute("SELECT sql FROM system.queries WHERE state = 'running'").fetchall())
        getattr(connection, cancel)()
        assert isinstance(result.exception(PATIENCE), psycopg.errors.QueryCanceled)


def test_the_shell(secure: Served, authority: Authority, lakemoor: Lakemoor, tmp_path: Path) -> None:
    lakemoor.environment["LAKEMOOR_TOKEN"] = ANA
    arguments = ["--connect", secure.flight_url, "--format", "json", "-c", "SELECT 1 AS a"]
    assert lakemoor.command(*arguments, "--ca-cert", authority.certificate).succeeded().results == [[{"a": 1}]]
    lakemoor.command(*arguments).failed("certificate")
    lakemoor.command(*arguments, "--ca-cert", Authority(tmp_path).certificate).failed("certificate")


def test_a_handshake_that_never_comes_holds_nobody_up(secure: Served, authority: Authority) -> None:
    silent = [dial(secure, protocol) for protocol in PROTOCOLS]
    assert secure.http(None).request("GET", "/healthz", verify=str(authority.certificate)).status_code == 200
    for connection in silent:
        with connection:
            until_closed(connection)
