"""TEST CATALOG, and the errors of ATTACH, when each step fails."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.fake_rest import FakeRest, error
from tests.support.lake import ids, local, write
from tests.support.lakemoor import Lakemoor, Rows
from tests.support.server import Reply
from tests.support.testbed import S3, unique

STEPS = ["reach", "authenticate", "list schemas", "read table metadata"]
LOGIN = "CREATE SECRET login (TYPE oauth2, CLIENT_ID 'app', CLIENT_SECRET 'client-secret')"

# The operation, its reply, the step that then fails, and the service's words.
FAULTS = {
    "outage": ("get_config", error(503, "Unavailable", "in repair", **{"Retry-After": "0"}), "reach", "in repair"),
    "another-service": ("get_config", Reply(404, b"<html>no such page</html>"), "reach", "no such page"),
    "unknown-client": ("grant_token", Reply.json({"error": "invalid_client"}, 400), "authenticate", "invalid_client"),
    "refused-token": ("get_config", error(401, "NotAuthorized", "who are you"), "authenticate", "who are you"),
    "refused-late": ("list_namespaces", error(401, "NotAuthorized", "who are you"), "authenticate", "who are you"),
    "no-grant": ("list_namespaces", error(403, "Forbidden", "ask the owner"), "list schemas", "ask the owner"),
}


@pytest.fixture
def fake(tmp_path: Path) -> Iterator[FakeRest]:
    with FakeRest(tmp_path, **S3.of("S3").pyiceberg) as server:
        yield server


def configure(lakemoor: Lakemoor, url: str) -> None:
    lakemoor.configure(f"""
[catalogs.fake]
type = "iceberg_rest"
uri = "{url}"
secret = "login"

[secrets.login]
type = "oauth2"
client_id = "app"
client_secret = "client-secret"
scope = "{url}"
""")


def assert_stops_at(rows: Rows, step: str, *phrases: str) -> None:
    expected = [(name, name != step) for name in STEPS[: STEPS.index(step) + 1]]
    assert [(row["step"], row["ok"]) for row in rows] == expected, rows
    for phrase in phrases:
        assert phrase in rows[-1]["message"]
    assert "client-secret" not in str(rows)


def test_every_step_passes_and_changes_nothing(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.catalog.create_namespace("empty")
    write(fake.catalog, "s.orders", ids([1]))
    rows = lakemoor.rows(fake.attach(), "TEST CATALOG fake")
    assert [list(row) for row in rows] == [["step", "ok", "message"]] * len(STEPS)
    assert [(row["step"], row["ok"]) for row in rows] == [(step, True) for step in STEPS]
    assert "orders" in rows[-1]["message"]
    assert {request.method for _, request in fake.requests} == {"GET"}


def test_a_catalog_without_tables_passes_and_says_so(lakemoor: Lakemoor, fake: FakeRest) -> None:
    *_, last = lakemoor.rows(fake.attach(), "TEST CATALOG fake")
    assert (last["step"], last["ok"]) == (STEPS[-1], True)
    assert "no" in last["message"].lower().split()


def test_an_unknown_catalog_is_an_error(lakemoor: Lakemoor) -> None:
    lakemoor.run("TEST CATALOG absent").failed("unknown catalog", "absent")


def test_nothing_listens(lakemoor: Lakemoor, dead_url: str) -> None:
    attach = f"ATTACH '{dead_url}' AS gone (TYPE iceberg_rest, SECRET login)"
    phrases = ["Failed to list namespaces", "gone", 'step "reach" failed', dead_url, "credentials:", "Hint:"]
    lakemoor.run(LOGIN, attach).failed(*phrases)
    configure(lakemoor, dead_url)
    assert_stops_at(lakemoor.rows("TEST CATALOG fake"), "reach", dead_url)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_step_that_fails_is_the_last_row(lakemoor: Lakemoor, fake: FakeRest, fault: str) -> None:
    operation, reply, step, words = FAULTS[fault]
    fake.intercept(operation, lambda *_: reply)
    configure(lakemoor, fake.url)
    assert_stops_at(lakemoor.rows("TEST CATALOG fake"), step, words, str(reply.status), "login")


@pytest.mark.parametrize("fault", FAULTS)
def test_attach_names_the_step_that_fails(lakemoor: Lakemoor, fake: FakeRest, fault: str) -> None:
    operation, reply, step, words = FAULTS[fault]
    fake.intercept(operation, lambda *_: reply)
    outcome = lakemoor.run(LOGIN, fake.attach("SECRET login")).hides("client-secret")
    outcome.failed("Failed to list namespaces", "fake", f'step "{step}" failed', words, str(reply.status), "Hint:")
    assert "login" in outcome.stderr.partition("credentials: ")[2]


def test_attach_says_that_it_had_no_credentials(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.tokens = set()
    lakemoor.run(fake.attach()).failed('step "authenticate" failed', "credentials: none", "SECRET")


def test_a_test_asks_again_whatever_is_cached(lakemoor: Lakemoor, fake: FakeRest) -> None:
    write(fake.catalog, "s.t", ids([1]))
    with lakemoor.session(fake.attach("MAX_STALENESS '1h'"), "SHOW SCHEMAS FROM fake", "TEST CATALOG fake") as session:
        fake.tokens = set()
        assert_stops_at(session.rows("TEST CATALOG fake"), "authenticate", "401")
        fake.tokens = None
        assert all(row["ok"] for row in session.rows("TEST CATALOG fake"))


def test_storage_is_tried_although_the_catalog_sends_the_metadata(lakemoor: Lakemoor, fake: FakeRest) -> None:
    s3 = S3.of("S3")
    table = write(fake.catalog, "s.t", ids([1]), location=f"s3://lake/{unique('t')}")
    assert all(row["ok"] for row in lakemoor.rows(fake.attach(s3.attach_options), "TEST CATALOG fake"))
    rows = lakemoor.rows(fake.attach(replace(s3, secret="not-the-secret-key").attach_options), "TEST CATALOG fake")
    assert_stops_at(rows, STEPS[-1], table.location(), "SignatureDoesNotMatch", s3.region, "credentials")
    assert "not-the-secret-key" not in str(rows)


def test_a_file_that_was_read_before_is_read_again(lakemoor: Lakemoor, fake: FakeRest) -> None:
    table = write(fake.catalog, "s.t", ids([1]))
    with lakemoor.session(fake.attach(), "SELECT * FROM fake.s.t", "TEST CATALOG fake") as session:
        replies = []
        fake.intercept(
            "load_table", lambda _, proceed: replies[0] if replies else replies.append(proceed()) or replies[0]
        )
        session.rows("DESCRIBE fake.s.t")
        for file in (local(table.location()) / "metadata").iterdir():
            file.unlink()
        assert_stops_at(session.rows("TEST CATALOG fake"), STEPS[-1], str(local(table.location())))


def test_a_denied_table_fails_the_last_step(lakemoor: Lakemoor, fake: FakeRest) -> None:
    write(fake.catalog, "s.t", ids([1]))
    fake.intercept("load_table", lambda *_: error(403, "ForbiddenException", "not for you"))
    assert_stops_at(lakemoor.rows(fake.attach(), "TEST CATALOG fake"), STEPS[-1], "s.t", "not for you")
