"""How we talk to Glue: signatures, paging, throttling and errors."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.support.fake_glue import REGION, USER, Call, FakeGlue, Keys, Proceed, error, refuse
from tests.support.lake import ids, local, write
from tests.support.lakemoor import Lakemoor
from tests.support.server import Reply
from tests.support.sigv4 import Signer

TABLES = "SHOW TABLES FROM glue.s"
SUM = "SELECT sum(id) FROM glue.s.orders"
STEPS = ["reach", "authenticate", "list schemas", "read table metadata"]


@pytest.fixture
def glue(tmp_path: Path) -> Iterator[FakeGlue]:
    with FakeGlue(tmp_path) as server:
        write(server.catalog, "s.orders", ids([1, 2]))
        yield server


def configure(lakemoor: Lakemoor, endpoint: str, keys: Keys = USER) -> None:
    lakemoor.configure(f"""
        [[catalog.glue]]
        name = "glue"
        aws-glue-region = "{REGION}"
        aws-glue-access-key = "{keys.id}"
        aws-glue-secret-key = "{keys.secret}"
        aws-glue-endpoint = "{endpoint}"
    """)


@pytest.mark.parametrize("catalog_id", ["222222222222", "222222222222:sales/emea"], ids=["account", "nested"])
def test_every_call_is_signed_and_names_the_catalog(lakemoor: Lakemoor, glue: FakeGlue, catalog_id: str) -> None:
    statements = [
        "CREATE SCHEMA glue.theirs",
        "CREATE TABLE glue.theirs.t (id BIGINT)",
        "INSERT INTO glue.theirs.t VALUES (1)",
        "SHOW TABLES FROM glue.theirs",
        "DROP TABLE glue.theirs.t",
        "DROP SCHEMA glue.theirs",
    ]
    lakemoor.run(glue.attach(f"CATALOG_ID '{catalog_id}'", f"WAREHOUSE '{glue.warehouse}'"), *statements).succeeded()
    assert {(call.body.get("CatalogId"), call.signer) for call in glue.calls} == {
        (catalog_id, Signer(USER.id, REGION, "glue"))
    }
    changes = {"CreateDatabase", "CreateTable", "UpdateTable", "DeleteTable", "DeleteDatabase"}
    assert {call.operation for call in glue.calls} >= changes | {"GetDatabases", "GetTables", "GetTable"}


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL_GLUE", "AWS_ENDPOINT_URL"])
def test_a_name_is_enough_when_the_environment_gives_the_rest(
    lakemoor: Lakemoor, glue: FakeGlue, variable: str
) -> None:
    lakemoor.environment |= USER.environment | {variable: glue.url, "AWS_REGION": REGION}
    lakemoor.configure('[[catalog.glue]]\nname = "glue"')
    assert lakemoor.column(SUM) == [3]


def test_listings_go_on_past_empty_pages(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    for name in ("a", "z"):
        glue.put_database({"Name": name})
        glue.put_table("s", {"Name": name})
    glue.paged = True
    assert {"a", "s", "z"} <= set(lakemoor.column(glue.attach(), "SHOW SCHEMAS FROM glue"))
    assert lakemoor.column(glue.attach(), TABLES) == ["a", "orders", "z"]


def test_a_long_listing_takes_full_pages_and_loads_no_table(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    for number in range(249):
        glue.put_table("s", {"Name": f"t{number}"})
    assert len(lakemoor.rows(glue.attach(), TABLES)) == 250
    assert (len(glue.received("GetTables")), glue.received("GetTable")) == (3, [])


@pytest.mark.parametrize(
    "last_page", [{}, {"TableList": None, "NextToken": None}, {"TableList": [], "NextToken": "", "Unknown": 1}]
)
def test_a_listing_ends_without_a_token(lakemoor: Lakemoor, glue: FakeGlue, last_page: dict[str, object]) -> None:
    first_page = {"TableList": [{"Name": "bare", "Parameters": None, "StorageDescriptor": None}], "NextToken": "more"}
    glue.intercept("GetTables", lambda call, _: Reply.json(last_page if "NextToken" in call.body else first_page))
    assert lakemoor.column(glue.attach(), TABLES) == ["bare"]


@pytest.mark.parametrize("operation", ["GetDatabases", "GetTables"])
def test_a_token_that_comes_again_is_an_error(lakemoor: Lakemoor, glue: FakeGlue, operation: str) -> None:
    following = {None: "a", "a": "b", "b": "a"}
    glue.intercept(operation, lambda call, _: Reply.json({"NextToken": following[call.body.get("NextToken")]}))
    lakemoor.run(glue.attach(), TABLES).failed("glue", "token")
    assert len(glue.received(operation)) == 3


@pytest.mark.parametrize(
    "reply",
    [
        error("ThrottlingException", "Rate exceeded"),
        error("com.amazonaws.glue#ThrottlingException", "Rate exceeded"),
        Reply.json({"message": "Rate exceeded"}, 400, **{"X-Amzn-ErrorType": "ThrottlingException:internal"}),
        error("OperationTimeoutException", "timed out"),
        error("InternalServiceException", "internal", 500),
        error("FederationSourceRetryableException", "try again"),
        Reply(503, b"<html>Service Unavailable</html>"),
        None,
    ],
    ids=["throttled", "qualified-type", "type-in-header", "timeout", "internal", "federation", "503", "closed"],
)
def test_a_read_outlasts_a_passing_failure(lakemoor: Lakemoor, glue: FakeGlue, reply: Reply | None) -> None:
    glue.intercept("GetTable", lambda *_: reply, times=2)
    assert lakemoor.column(glue.attach(), SUM) == [3]
    assert len(glue.received("GetTable")) == 3


def test_a_throttled_page_is_asked_for_again(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    throttled = set()

    def throttle_once(call: Call, proceed: Proceed) -> Reply:
        if (token := call.body.get("NextToken")) in throttled:
            return proceed()
        throttled.add(token)
        return error("ThrottlingException", "Rate exceeded")

    glue.put_table("s", {"Name": "z"})
    glue.paged = True
    glue.intercept("GetTables", throttle_once)
    assert lakemoor.column(glue.attach(), TABLES) == ["orders", "z"]


def test_throttling_that_does_not_end_is_an_error(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    glue.intercept("GetTables", refuse("ThrottlingException", "Rate exceeded"))
    lakemoor.run(glue.attach(), TABLES).failed("glue", "ThrottlingException", "Rate exceeded")
    assert 2 < len(glue.received("GetTables")) < 20


@pytest.mark.parametrize("status", [400, 403, 404])
def test_a_denial_is_told_by_its_type_and_explained(lakemoor: Lakemoor, glue: FakeGlue, status: int) -> None:
    glue.intercept("GetTable", refuse("AccessDeniedException", "not authorized to perform: glue:GetTable", status))
    outcome = lakemoor.run(glue.attach(), SUM)
    outcome.failed("orders", "AccessDeniedException", "glue:GetTable", REGION, "credentials:").hides(USER.secret)
    assert len(glue.received("GetTable")) == 1


def test_a_missing_table_is_not_found(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    lakemoor.run(glue.attach(), "DROP TABLE IF EXISTS glue.s.absent").succeeded()
    lakemoor.run(glue.attach(), "SELECT * FROM glue.s.absent").failed("absent", "not found")


@pytest.mark.parametrize("reply", [Reply(404, b"<html>nginx</html>"), Reply(200, b"<html>Sign in</html>")])
def test_a_web_page_is_not_a_missing_table(lakemoor: Lakemoor, glue: FakeGlue, reply: Reply) -> None:
    glue.intercept("GetTable", lambda *_: reply)
    outcome = lakemoor.run(glue.attach(), SUM).failed("orders", "GetTable")
    assert "does not exist" not in outcome.stderr
    glue.intercept("GetTables", lambda *_: reply)
    lakemoor.run(glue.attach(), "SHOW TABLES FROM glue.s").failed("GetTables")
    lakemoor.run(glue.attach(), "DROP TABLE IF EXISTS glue.s.orders").failed("GetTables")


def test_a_wrong_key_says_what_failed_and_what_to_try(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    wrong = Keys(USER.id, "not-the-secret-key")
    outcome = lakemoor.run(glue.attach(keys=wrong)).hides(wrong.secret)
    outcome.failed("Failed to list namespaces", 'step "authenticate" failed', "does not match the signature")
    outcome.failed(REGION, "credentials:", "Hint:")


def test_a_session_token_that_glue_repeats_is_not_shown(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    keys = Keys("ASIASESSION", "secret-of-the-session", "token-of-the-session")
    glue.accepted.append(keys)
    message = f"The Canonical String for this request should have been x-amz-security-token:{keys.token}"
    glue.intercept("GetDatabases", refuse("InvalidSignatureException", message))
    lakemoor.environment |= keys.environment
    for attach in (glue.attach(keys=keys), glue.attach(keys=None)):
        lakemoor.run(attach).failed("Canonical String").hides(keys.secret, keys.token)


def test_a_schema_with_tables_is_not_dropped(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    lakemoor.run(glue.attach(), "DROP SCHEMA glue.s").failed("not empty")
    assert "orders" in glue.tables()


def failed_step(lakemoor: Lakemoor, step: str) -> str:
    """The message of `step`, which must be the first to fail and the last to run."""
    rows = lakemoor.rows("TEST CATALOG glue")
    assert [(row["step"], row["ok"]) for row in rows] == [
        (name, name != step) for name in STEPS[: STEPS.index(step) + 1]
    ]
    return rows[-1]["message"]


def test_the_connection_test_passes(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    glue.put_table("s", {"Name": "a_hive_table"})
    configure(lakemoor, glue.url)
    rows = lakemoor.rows("TEST CATALOG glue")
    assert [(row["step"], row["ok"]) for row in rows] == [(step, True) for step in STEPS]
    assert "orders" in rows[-1]["message"]


def test_the_connection_test_stops_at_an_address_that_is_dead(lakemoor: Lakemoor, dead_url: str) -> None:
    configure(lakemoor, dead_url)
    assert dead_url in failed_step(lakemoor, "reach")


def test_the_connection_test_stops_at_a_wrong_key(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    configure(lakemoor, glue.url, Keys(USER.id, "not-the-secret-key"))
    message = failed_step(lakemoor, "authenticate")
    assert "does not match the signature" in message
    assert "not-the-secret-key" not in message


def test_the_connection_test_stops_at_a_denied_listing(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    glue.intercept("GetDatabases", refuse("AccessDeniedException", "not authorized to perform: glue:GetDatabases"))
    configure(lakemoor, glue.url)
    assert "glue:GetDatabases" in failed_step(lakemoor, "list schemas")


def test_the_connection_test_stops_at_a_missing_metadata_file(lakemoor: Lakemoor, glue: FakeGlue) -> None:
    file = local(glue.tables()["orders"]["Parameters"]["metadata_location"])
    file.unlink()
    configure(lakemoor, glue.url)
    assert file.name in failed_step(lakemoor, "read table metadata")
