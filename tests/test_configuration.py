"""lakemoor.toml."""

import re
from pathlib import Path

import pytest

from tests.support.fake_rest import FakeRest
from tests.support.lake import Lake, ids, write
from tests.support.lakemoor import Lakemoor, cells


def sqlite(name: str, folder: Path) -> str:
    return f'[catalogs.{name}]\ntype = "sqlite"\nuri = "{folder}"\n'


def shared_token(fake: FakeRest, scope: str) -> str:
    return f"""
[catalogs.fake]
type = "iceberg_rest"
uri = "{fake.url}"
secret = "login"

[secrets.login]
type = "bearer"
token = "${{PARTNER_TOKEN}}"
scope = "{scope}"
"""


def test_all_three_forms_in_one_file(lakemoor: Lakemoor, fake: FakeRest, tmp_path: Path) -> None:
    for number, name in enumerate(["bare", "named", "first", "second"]):
        write(Lake(tmp_path / name).catalog, "s.t", ids([number]))
    write(fake.catalog, "s.t", ids([4]))
    lakemoor.configure(f"""
[catalog]
type = "sqlite"
uri = "{tmp_path}/bare"

[catalogs.named]
type = "sqlite"
uri = "{tmp_path}/named"

[[catalog.sqlite]]
name = "first"
uri = "{tmp_path}/first"

[[catalog.sqlite]]
name = "second"
uri = "{tmp_path}/second"

[[catalog.iceberg_rest]]
name = "remote"
uri = "{fake.url}"
""")
    union = " UNION ALL ".join(f"SELECT id FROM {name}.s.t" for name in ["main", "named", "first", "second", "remote"])
    assert lakemoor.column(f"{union} ORDER BY id") == [0, 1, 2, 3, 4]
    assert lakemoor.column("SELECT id FROM s.t") == [0]


def test_the_default_catalog_can_be_named(lakemoor: Lakemoor, lake: Lake) -> None:
    write(lake.catalog, "s.t", ids([7]))
    lakemoor.configure(sqlite("sales", lake.folder) + '[query]\ndefault_catalog = "sales"')
    assert lakemoor.column("SELECT id FROM s.t") == [7]


def test_the_option_beats_the_variable_which_beats_the_home(lakemoor: Lakemoor, tmp_path: Path) -> None:
    names = {"from_home", "from_variable", "from_option"}
    for name in names:
        (tmp_path / f"{name}.toml").write_text(sqlite(name, tmp_path / name))

    def configured(*arguments: str | Path) -> set[str]:
        outcome = lakemoor.command(*arguments, "--format", "json", "-c", "SHOW CATALOGS")
        return cells(outcome.succeeded().results[0]) & names

    lakemoor.configure((tmp_path / "from_home.toml").read_text())
    assert configured() == {"from_home"}
    lakemoor.environment["LAKEMOOR_CONFIG"] = str(tmp_path / "from_variable.toml")
    assert configured() == {"from_variable"}
    assert configured("--config", tmp_path / "from_option.toml") == {"from_option"}


def test_a_missing_file_is_named(lakemoor: Lakemoor, tmp_path: Path) -> None:
    lakemoor.command("--config", tmp_path / "absent.toml", "-c", "SELECT 1").failed("absent.toml")


def test_variables_are_expanded_in_the_file_and_not_in_sql(lakemoor: Lakemoor, lake: Lake) -> None:
    write(lake.catalog, "s.t", ids([7]))
    lakemoor.environment |= {"PARENT": str(lake.folder.parent), "NAME": lake.folder.name}
    lakemoor.configure(sqlite("lake", Path("${PARENT}/${NAME}")))
    assert lakemoor.rows("SELECT id, '${NAME}' AS text FROM lake.s.t") == [{"id": 7, "text": "${NAME}"}]


def test_keys_ignore_case_and_hyphens_and_booleans_may_be_quoted(lakemoor: Lakemoor, lake: Lake) -> None:
    write(lake.catalog, "s.t", ids([7]))
    lakemoor.configure(sqlite("lake", lake.folder) + 'Read-Only = "true"')
    assert lakemoor.column("SELECT id FROM lake.s.t") == [7]
    lakemoor.run("INSERT INTO lake.s.t VALUES (8)").failed("lake", "read-only")


def test_a_shared_secret_is_used_and_not_shown(lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.tokens = {"partner-token"}
    lakemoor.environment["PARTNER_TOKEN"] = "partner-token"
    lakemoor.configure(shared_token(fake, f"{fake.url}/"))
    outcome = lakemoor.run("SHOW SECRETS", "SELECT * FROM system.catalogs", "SHOW SCHEMAS FROM fake").succeeded()
    assert "s" in cells(outcome.hides("partner-token").results[-1])


def test_a_shared_secret_is_not_sent_outside_its_scope(lakemoor: Lakemoor, fake: FakeRest, dead_url: str) -> None:
    lakemoor.environment["PARTNER_TOKEN"] = "partner-token"
    lakemoor.configure(shared_token(fake, f"{dead_url}/"))
    lakemoor.run("SHOW SCHEMAS FROM fake").failed("login", "scope").hides("partner-token")
    assert [request for _, request in fake.requests if "Authorization" in request.headers] == []


def test_nothing_connects_until_it_is_used(lakemoor: Lakemoor, fake: FakeRest) -> None:
    lakemoor.configure(f'[catalogs.fake]\ntype = "iceberg_rest"\nuri = "{fake.url}"')
    assert "fake" in cells(lakemoor.rows("CREATE TABLE t AS SELECT 1 AS a", "SELECT * FROM t", "SHOW CATALOGS"))
    assert fake.requests == []


def test_a_dead_catalog_does_not_stop_the_others(lakemoor: Lakemoor, lake: Lake, dead_url: str) -> None:
    write(lake.catalog, "s.t", ids([7]))
    lakemoor.configure(sqlite("lake", lake.folder) + f'[catalogs.offline]\ntype = "iceberg_rest"\nuri = "{dead_url}"')
    assert lakemoor.column("SELECT id FROM lake.s.t") == [7]
    lakemoor.run("SELECT * FROM offline.s.t").failed("offline", dead_url)
    listing = "SELECT table_name FROM information_schema.tables WHERE table_schema = 's'"
    assert lakemoor.column(f"{listing} AND table_catalog = 'lake'") == ["t"]
    lakemoor.run(listing).failed("offline", "table_catalog")  # an outage is never an empty list


BLOCK = '[catalogs.c]\ntype = "sqlite"\nuri = "FOLDER"\n'
MISTAKES = {
    "unknown-key": (BLOCK + "read_onyl = true", 4, ["read_onyl", "read_only"]),
    "wrong-value": (BLOCK + 'max_staleness = "soon"', 4, ["max_staleness"]),
    "unknown-storage-key": (BLOCK + 's3-storage = { regoin = "x" }', 4, ["regoin", "region"]),
    "unset-variable": (BLOCK + 'catalog_name = "${NOT_SET}"', 4, ["catalog_name", "NOT_SET"]),
    "syntax": (BLOCK + "read_only = = true", 4, []),
    "unknown-type": ('[catalogs.c]\nuri = "FOLDER"\ntype = "sqlight"', 3, ["type", "sqlite"]),
    "unknown-kind": ('[[catalog.sqlight]]\nname = "c"', 1, ["sqlight", "sqlite"]),
    "no-name": ('[[catalog.sqlite]]\nuri = "FOLDER"', 1, ["name"]),
    "no-location": ('[catalogs.c]\ntype = "iceberg_rest"', 1, ["uri"]),
    "unknown-section": ('[qeury]\ndefault_catalog = "home"', 1, ["qeury", "query"]),
    "unknown-default": ('[query]\ndefault_catalog = "nowhere"', 2, ["default_catalog", "nowhere"]),
    "secret-without-scope": ('[secrets.s]\ntype = "bearer"\ntoken = "hunter2"', 1, ["scope"]),
    "misspelt-secret-key": ('[secrets.s]\ntype = "bearer"\nscope = "http://a/"\ntokn = "hunter2"', 4, ["tokn"]),
    "unclosed-secret": ('[secrets.s]\ntype = "bearer"\ntoken = "hunter2', 3, []),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_names_the_file_the_line_and_the_key(lakemoor: Lakemoor, tmp_path: Path, mistake: str) -> None:
    toml, line, phrases = MISTAKES[mistake]
    padding = 20
    file = lakemoor.configure("\n" * padding + toml.replace("FOLDER", str(tmp_path / "c")))
    outcome = lakemoor.run("SELECT 1").failed(str(file), *phrases).hides("hunter2")
    assert re.search(rf"(:|line ){padding + line}\b", outcome.stderr), outcome.stderr
    assert outcome.stdout == ""


def test_two_shared_catalogs_cannot_have_one_id(lakemoor: Lakemoor, tmp_path: Path) -> None:
    file = lakemoor.configure(sqlite("my_lake", tmp_path / "a") + sqlite('"My Lake"', tmp_path / "b"))
    lakemoor.run("SELECT 1").failed(str(file), "My Lake")
