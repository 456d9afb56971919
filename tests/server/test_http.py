"""`POST /api/v1/sql`, and the routes beside it."""

import json
from decimal import Decimal

import pytest
import requests

from tests.server.probes import NOTICE
from tests.server.tables import COLUMNS, SELECT_EVERY
from tests.server.wire import dial, http_request
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, ANA, Served
from tests.support.testbed import unique


def test_the_documented_request(server: Served) -> None:
    # `curl -d` calls its body a form.
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    body = '{"sql": "SELECT ? + 1 AS n", "parameters": [41]}'
    reply = server.http(ANA).request("POST", "/api/v1/sql", data=body, headers=form)
    assert reply.headers["Content-Type"] == "application/json"
    answer = reply.json()
    assert answer.pop("session")
    assert answer == {"columns": [{"name": "n", "type": "BIGINT"}], "rows": [[42]], "notices": []}


@pytest.mark.parametrize(
    "sql",
    [
        SELECT_EVERY,
        "SELECT * FROM lake.s.rare",
        "SELECT 'NaN'::DOUBLE AS a, '-inf'::FLOAT AS b, NULL AS c, INTERVAL 1 DAY AS d",
        "DESCRIBE lake.s.every",
        "SHOW TABLES FROM lake.s",
    ],
)
def test_values_are_those_of_the_json_format(server: Served, embedded: Lakemoor, sql: str) -> None:
    assert server.http(ANA).rows(sql) == embedded.rows(sql)


def test_an_empty_result_has_its_columns_and_their_types(server: Served) -> None:
    answer = server.http(ANA).post("SELECT * FROM lake.s.every WHERE false").json()
    assert answer["columns"] == [{"name": name, "type": sample.sql_type} for name, sample in COLUMNS.items()]
    assert answer["rows"] == []


def test_names_may_repeat(server: Served) -> None:
    answer = server.http(ANA).post("SELECT 1 AS a, 2 AS a").json()
    assert ([column["name"] for column in answer["columns"]], answer["rows"]) == (["a", "a"], [[1, 2]])


def test_parameters_of_each_json_type(server: Served) -> None:
    values = [None, True, -(2**63), 2**63 - 1, 0.1, "żółć🙂", [1, None]]
    rows = server.http(ANA).post("SELECT ?, ?, ?, ?, ?, ?, ?", values).json()["rows"]
    assert rows == [values]


def test_a_number_keeps_every_digit(server: Served) -> None:
    digits = "9" * 28 + ".0123456789"
    body = f'{{"sql": "SELECT CAST(? AS DECIMAL(38, 10))", "parameters": [{digits}]}}'
    reply = server.http(ANA).request("POST", "/api/v1/sql", data=body)
    assert reply.json(parse_float=Decimal)["rows"] == [[Decimal(digits)]]


def test_a_write_gives_its_count(server: Served) -> None:
    http, table = server.http(ADMIN), unique("t")
    assert http.rows(f"CREATE TABLE {table} (id INT)") == []
    assert http.rows(f"INSERT INTO {table} VALUES (?), (?)", [1, 2]) == [{"count": 2}]
    assert server.http(ANA).rows(f"SELECT sum(id) AS n FROM {table}") == [{"n": 3}]


def test_a_notice_comes_once(server: Served, noticed: str) -> None:
    http = server.http(ADMIN)
    (notice,) = http.post(noticed).json()["notices"]
    assert NOTICE in notice
    assert http.post("SELECT 1").json()["notices"] == []


@pytest.mark.parametrize(
    ("token", "sql", "status", "kind"),
    [
        (ANA, "SELEC 1", 400, "invalid"),
        (ANA, "SELECT 1; SELECT 2", 400, "invalid"),
        (ANA, "SELECT 9223372036854775807 + n FROM range(2) AS t(n)", 400, "invalid"),
        (ANA, "CREATE VIEW v AS SELECT 1", 400, "unsupported"),
        (None, "SELECT 1", 401, "unauthenticated"),
        (ANA, "CREATE TABLE lake.s.t (id INT)", 403, "denied"),
        (ANA, "SELECT * FROM nowhere", 404, "not_found"),
        (ADMIN, "CREATE SCHEMA lake.s", 409, "already_exists"),
    ],
)
def test_each_kind_of_error_has_its_status(server: Served, token: str | None, sql: str, status: int, kind: str) -> None:
    reply = server.http(token).post(sql)
    assert (reply.status_code, reply.json()["error"]["kind"]) == (status, kind)


def test_an_error_has_its_hint_and_position(server: Served) -> None:
    error = server.http(ANA).fails("SELECT 'é',\n  nmae FROM lake.s.parts", "nmae")
    assert (error["hint"], error["position"]) == ('Did you mean "name"?', {"line": 2, "column": 3})


def test_an_ended_session_is_not_replaced(server: Served) -> None:
    http = server.http(ANA)
    http.rows("SELECT 1")
    assert http.request("DELETE", f"/api/v1/sessions/{http.session}").ok
    assert http.request("DELETE", f"/api/v1/sessions/{http.session}").status_code == 404
    assert http.fails("SELECT 1", "session")["kind"] == "not_found"


def test_a_late_error_is_the_last_line_of_a_cut_reply(server: Served) -> None:
    sql = "SELECT repeat('x', 100), CAST(CASE WHEN n < 50000 THEN '1' ELSE 'one' END AS INT) FROM range(60000) AS t(n)"
    reply, body = server.http(ANA).request("POST", "/api/v1/sql", json={"sql": sql}, stream=True), bytearray()
    assert reply.status_code == 200
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        for chunk in reply.iter_content(None):
            body += chunk
    assert "'one'" in json.loads(body.splitlines()[-1])["error"]["message"]
    with pytest.raises(json.JSONDecodeError):
        json.loads(body)


MALFORMED = {
    "empty": b"",
    "not-json": b"SELECT 1",
    "cut": b'{"sql": "SELECT 1',
    "not-utf-8": b'{"sql": "SELECT \'\xff\'"}',
    "no-sql": b"{}",
    "sql-a-number": b'{"sql": 1}',
    "parameters-a-number": b'{"sql": "SELECT ?", "parameters": 1}',
    "too-many-parameters": b'{"sql": "SELECT ?", "parameters": [1, 2]}',
    "huge-number": b'{"sql": "SELECT $99999999999999999999", "parameters": [1]}',
    "deep": b'{"sql": "SELECT ?", "parameters": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_body_is_invalid(server: Served, case: str) -> None:
    reply = server.http(ANA).request("POST", "/api/v1/sql", data=MALFORMED[case])
    assert (reply.status_code, reply.json()["error"]["kind"]) == (400, "invalid")


@pytest.mark.parametrize(
    ("sent", "status"),
    [(b"\0\1\2 nonsense\r\n\r\n", b"400"), (http_request(b"{", length=1 << 40), b"413")],
    ids=["not-http", "announced-as-huge"],
)
def test_a_bad_request_is_refused_without_waiting_for_more(server: Served, sent: bytes, status: bytes) -> None:
    with dial(server, "http") as connection:
        connection.sendall(sent)
        assert connection.recv(100).split()[1] == status


def test_an_unknown_route_is_an_error_like_any_other(server: Served) -> None:
    reply = server.http(ANA).request("GET", "/api/v1/nothing")
    assert (reply.status_code, reply.json()["error"]["kind"]) == (404, "not_found")


def test_the_api_is_described_and_has_a_page(server: Served) -> None:
    http = server.http(None)
    assert {"/api/v1/sql", "/api/v1/sessions/{session}"} <= set(
        http.request("GET", "/api/openapi.json").json()["paths"]
    )
    assert http.request("GET", "/").headers["Content-Type"].startswith("text/html")
