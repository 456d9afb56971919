"""Requests that are wrong, whatever the metastore would say."""

from collections.abc import Iterator

import pytest

from tests.registered.api import Api, Catalog
from tests.registered.upstream import Upstream
from tests.support.served import Served

SECRET = "s3cr3t-7d41c09e"

# A change to a good body, and words of the error.
WRONG = {
    "unknown-type": ({"type": "icebreg_rest"}, ["iceberg_rest"]),
    "type-a-number": ({"type": 1}, ["type"]),
    "location-a-list": ({"location": [SECRET]}, ["location"]),
    "no-url": ({"location": "not a url"}, []),
    "unknown-key": ({"optoins": {"token": SECRET}}, ["optoins", "options"]),
    "options-a-text": ({"options": SECRET}, ["options"]),
    "unknown-option": ({"options": {"warehuose": "w"}}, ["warehuose", "warehouse"]),
    "misspelt-credential": ({"options": {"tokne": SECRET}}, ["tokne", "token"]),
    "option-of-another-kind": ({"options": {"transport": "framed"}}, ["transport"]),
    "no-boolean": ({"options": {"read_only": "perhaps"}}, ["read_only"]),
    "no-duration": ({"options": {"max_staleness": "soon"}}, ["max_staleness"]),
    "credential-an-object": ({"options": {"token": {"value": SECRET}}}, ["token"]),
    "credential-a-list": ({"options": {"token": [SECRET, SECRET]}}, ["token"]),
    "half-a-login": ({"options": {"password": SECRET}}, ["username"]),
    "two-logins": ({"options": {"token": SECRET, "username": "u", "password": SECRET}}, ["token"]),
    "one-key-twice": ({"options": {"token": SECRET, "TOKEN": SECRET}}, ["token"]),
}
WRONG_TO_SAVE = {
    "name-a-number": ({"name": 1}, ["name"]),
    "name-null": ({"name": None}, ["name"]),
    "schemas-a-number": ({"schemas": 1}, ["schemas"]),
    "schemas-of-numbers": ({"schemas": [1]}, ["schemas"]),
    "no-schemas": ({"schemas": []}, ["schemas"]),
    "refresh-a-number": ({"refresh": 15}, ["refresh"]),
    "no-cron": ({"refresh": {"time_zone": "UTC"}}, ["cron"]),
    "bad-cron": ({"refresh": {"cron": "61 * * * *"}}, ["cron"]),
    "bad-zone": ({"refresh": {"cron": "@daily", "time_zone": "Mars/Olympus"}}, ["time_zone"]),
    "bad-age": ({"refresh": {"cron": "@daily", "max_snapshot_age": "old"}}, ["max_snapshot_age"]),
    "unknown-schedule-key": ({"refresh": {"cron": "@daily", "time_zoen": "UTC"}}, ["time_zoen", "time_zone"]),
}
MALFORMED = {
    "not-json": f"token={SECRET}".encode(),
    "cut": f'{{"options": {{"token": "{SECRET}'.encode(),
    "a-text": f'"{SECRET}"'.encode(),
    "a-list": f'["{SECRET}"]'.encode(),
    "not-utf-8": b'{"name": "\xff"}',
    "deep": b'{"options": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
}


@pytest.fixture(scope="module")
def upstream(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Upstream]:
    with Upstream(tmp_path_factory.mktemp("upstream")) as service:
        yield service


@pytest.fixture(scope="module")
def c(server: Served, upstream: Upstream) -> Catalog:
    return Api(server).register(upstream.definition())


@pytest.fixture(autouse=True)
def _changes_and_quotes_nothing(c: Catalog, api: Api, upstream: Upstream) -> Iterator[None]:
    before = api.call("GET /catalogs")
    upstream.requests.clear()
    yield
    assert (api.call("GET /catalogs"), upstream.requests) == (before, [])
    assert SECRET not in "".join([*api.heard, api.server.log_file.read_text()])


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_connection(api: Api, c: Catalog, upstream: Upstream, case: str) -> None:
    change, words = WRONG[case]
    api.refused("POST /catalogs", upstream.definition() | {"name": "lake"} | change, 400, *words)
    api.refused("POST /catalogs/test", upstream.definition() | change, 400, *words)
    api.refused(f"PATCH {c.path}", change, 400, *words)
    api.refused(f"POST {c.path}/test", change, 400, *words)


@pytest.mark.parametrize("case", WRONG_TO_SAVE)
def test_a_wrong_name_choice_or_schedule(api: Api, c: Catalog, upstream: Upstream, case: str) -> None:
    change, words = WRONG_TO_SAVE[case]
    api.refused("POST /catalogs", upstream.definition() | {"name": "lake"} | change, 400, *words)
    api.refused(f"PATCH {c.path}", change, 400, *words)


@pytest.mark.parametrize("key", ["name", "type", "location"])
def test_a_missing_key_is_named(api: Api, upstream: Upstream, key: str) -> None:
    body = upstream.definition() | {"name": "lake"}
    del body[key]
    api.refused("POST /catalogs", body, 400, key)


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_body(api: Api, c: Catalog, case: str) -> None:
    paths = ["/catalogs", "/catalogs/test", f"{c.path}/test", f"{c.path}/refresh", "/schedules/preview"]
    for route in [f"PATCH {c.path}", *(f"POST {path}" for path in [*paths, "/browse", "/search", "/complete"])]:
        api.refused(route, MALFORMED[case], 400)


def test_a_huge_body(api: Api, upstream: Upstream) -> None:
    body = upstream.definition(token=SECRET * (1 << 19)) | {"name": "lake"}
    api.refused("POST /catalogs", body, 413)


@pytest.mark.parametrize("body", [{"schemas": 1}, {"schemas": [1]}, {"schemas": []}, {"shcemas": ["s"]}], ids=str)
def test_a_wrong_choice_of_schemas_to_refresh(api: Api, c: Catalog, body: object) -> None:
    api.refused(f"POST {c.path}/refresh", body, 400, "schemas")


def test_an_unknown_id(api: Api) -> None:
    for route in ("GET ", "PATCH ", "DELETE ", "POST /test", "POST /refresh", "GET /refreshes", "GET /log"):
        method, rest = route.split(" ")
        api.refused(f"{method} /catalogs/absent{rest}", {} if method in ("POST", "PATCH") else None, 404, "absent")
