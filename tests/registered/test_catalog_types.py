"""The fields of each type's form are the options that SQL takes."""

import re

import pytest

from tests.registered.api import Api, Json

TYPES = ["iceberg_rest", "polaris", "glue", "s3tables", "hms", "unity", "fabric", "jdbc", "sqlite", "hadoop"]
CREDENTIAL = r"(.*_)?(token|password|client_secret|secret_key|secret_access_key)|azure_access_key"


def form_of(api: Api, kind: str) -> Json:
    (form,) = (each for each in api.call("GET /catalog-types") if each["type"] == kind)
    return form


def accepted_by(api: Api, sql: str) -> set[str]:
    """The options that are listed when the statement's one is unknown."""
    hint = api.http.fails(sql, "unknown option")["hint"]
    return set(re.findall(r"\w+", hint.partition("are:")[2]))


def keys(fields: list[Json]) -> set[str]:
    return {field["key"] for field in fields}


def test_there_are_ten_types(api: Api) -> None:
    forms = api.call("GET /catalog-types")
    assert sorted(form["type"] for form in forms) == sorted(TYPES)
    assert len({form["title"] for form in forms}) == len(TYPES)


@pytest.mark.parametrize("kind", TYPES)
def test_its_fields_are_those_of_attach_and_of_secrets(api: Api, kind: str) -> None:
    form = form_of(api, kind)
    accepted = accepted_by(api, f"ATTACH '' AS c (TYPE {kind}, zzzzzz 'a')")
    assert keys(form["fields"]) <= accepted
    # These are spelled another way in a form.
    assert {key for key in accepted - keys(form["fields"]) if not key.startswith("aws_glue_")} <= {"schemas", "secret"}
    for login in form["logins"]:
        of_secret = accepted_by(api, f"CREATE SECRET s (TYPE {login['type']}, zzzzzz 'a')")
        assert keys(login["fields"]) == of_secret - keys(form["fields"])


@pytest.mark.parametrize("kind", TYPES)
def test_its_credentials_are_marked(api: Api, kind: str) -> None:
    form = form_of(api, kind)
    fields = [field for group in (form, *form["logins"]) for field in group["fields"]]
    credentials = [field for field in fields if re.fullmatch(CREDENTIAL, field["key"])]
    assert {field["kind"] for field in credentials} == {"credential"}
