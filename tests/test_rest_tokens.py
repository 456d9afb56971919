"""How a REST catalog's tokens are sent, renewed and kept out of sight."""

import time

import pytest

from tests.support.fake_rest import FakeRest, error, refuse
from tests.support.lake import ids, ids_in, write
from tests.support.lakemoor import Lakemoor
from tests.support.server import Reply

BEARER = "CREATE SECRET login (TYPE bearer, TOKEN 'static-token')"
OAUTH2 = "CREATE SECRET login (TYPE oauth2, CLIENT_ID 'app', CLIENT_SECRET 'client/secret+1', OAUTH2_SCOPE 'all')"
SELECT = "SELECT id FROM fake.s.t"


@pytest.fixture(autouse=True)
def _guarded_table(fake: FakeRest) -> None:
    write(fake.catalog, "s.t", ids([7]))
    fake.tokens = set()


def test_a_bearer_token_is_forwarded(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.tokens = {"static-token"}
    assert lakemoor.column(BEARER, fake.attach("SECRET login"), SELECT) == [7]


def test_one_grant_serves_many_statements(lakemoor: Lakemoor, fake: FakeRest) -> None:
    assert lakemoor.column(OAUTH2, fake.attach("SECRET login"), SELECT, SELECT) == [7]
    assert [request.form for request in fake.received("grant_token")] == [
        {"grant_type": "client_credentials", "client_id": "app", "client_secret": "client/secret+1", "scope": "all"}
    ]


@pytest.mark.parametrize("status", [401, 419])
def test_a_refused_token_is_renewed(lakemoor: Lakemoor, fake: FakeRest, status: int) -> None:
    fake.intercept("load_table", refuse(status, "NotAuthorizedException", "lapsed"), times=1)
    assert lakemoor.column(OAUTH2, fake.attach("SECRET login"), SELECT) == [7]
    sent = [request.headers["Authorization"] for request in fake.received("load_table")]
    assert sent == ["Bearer granted-token-1", "Bearer granted-token-2"]


def test_a_token_that_has_expired_is_renewed_unasked(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.tokens = {"short-lived"}
    fake.intercept("grant_token", lambda *_: Reply.json({"access_token": "short-lived", "expires_in": 1}), times=1)
    with lakemoor.session(OAUTH2, fake.attach("SECRET login")) as session:
        time.sleep(1)
        assert session.rows(SELECT) == [{"id": 7}]
    assert [request.headers["Authorization"] for request in fake.received("load_table")] == ["Bearer granted-token-1"]


def test_one_renewal_serves_requests_that_are_refused_together(lakemoor: Lakemoor, fake: FakeRest) -> None:
    for name in "abcdefg":
        fake.catalog.create_table(f"s.{name}", ids([]).schema)
    fake.intercept("list_tables", lambda _, proceed: fake.tokens.clear() or proceed(), times=1)
    columns = "SELECT count(*) FROM fake.information_schema.columns"
    assert lakemoor.column(OAUTH2, fake.attach("SECRET login"), columns) == [8]
    assert fake.counts()["grant_token"] == 2


def test_a_commit_survives_a_refused_token(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.intercept("commit", refuse(401, "NotAuthorizedException", "lapsed"), times=1)
    lakemoor.run(OAUTH2, fake.attach("SECRET login"), "INSERT INTO fake.s.t VALUES (8)").succeeded()
    assert ids_in(fake.catalog.load_table("s.t")) == [7, 8]


def test_a_token_is_renewed_only_once_for_a_request(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.intercept(
        "load_table", lambda request, _: error(401, "NotAuthorized", f"no {request.headers['Authorization']}")
    )
    lakemoor.run(OAUTH2, fake.attach("SECRET login"), SELECT).failed("fake.s.t", "401").hides("granted-token")
    assert fake.counts()["grant_token"] == 2


def test_a_token_that_the_reply_echoes_is_not_shown(lakemoor: Lakemoor, fake: FakeRest) -> None:
    outcome = lakemoor.run(BEARER, fake.attach("SECRET login"))
    outcome.failed("Failed to list namespaces", "401", "is not valid").hides("static-token")


def test_a_client_secret_that_the_reply_echoes_is_not_shown(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.intercept(
        "grant_token",
        lambda request, _: Reply.json({"error": "invalid_client", "error_description": request.body.decode()}, 400),
    )
    outcome = lakemoor.run(OAUTH2, fake.attach("SECRET login"))
    outcome.failed("invalid_client").hides("client/secret+1", "client%2Fsecret%2B1")


def test_a_tables_own_token_is_used_for_its_commit(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.tokens = {"static-token", "table-token"}
    fake.access = lambda _: {"config": {"token": "table-token"}}
    lakemoor.run(BEARER, fake.attach("SECRET login"), "INSERT INTO fake.s.t VALUES (8)").succeeded()
    assert [request.headers["Authorization"] for request in fake.received("commit")] == ["Bearer table-token"]
