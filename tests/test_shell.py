"""The interactive shell."""

import threading
from collections.abc import Iterator

import pytest

from tests.support.fake_rest import FakeRest, Proceed
from tests.support.lake import Lake, ids, write
from tests.support.lakemoor import TIMEOUT, Lakemoor
from tests.support.server import Reply, Request
from tests.support.terminal import COLUMNS, Terminal, open_terminal

UP = "\x1b[A"


@pytest.fixture
def terminal(lakemoor: Lakemoor) -> Iterator[Terminal]:
    with open_terminal(lakemoor) as opened:
        yield opened


def test_a_statement_may_span_lines(terminal: Terminal) -> None:
    terminal.type("SELECT 4000\r+ 321 AS a, 'x;\r")
    terminal.type("y' AS b;\r")
    terminal.until("4321")
    terminal.until_prompt()
    assert terminal.quit() == 0


def test_an_error_does_not_end_the_shell(terminal: Terminal) -> None:
    assert "nowhere" in terminal.enter("SELECT * FROM nowhere;")
    assert "4321" in terminal.enter("SELECT 4000 + 321;")


def test_tab_completes_keywords_catalogs_tables_and_columns(terminal: Terminal, lake: Lake) -> None:
    table = write(lake.catalog, "s.shipments", ids([4321]))
    table.update_schema().rename_column("id", "quantity_sent").commit()
    terminal.enter(f"ATTACH '{lake.folder}' AS warehouse_east (TYPE sqlite);")
    assert "4321" in terminal.enter("SELE\t 4000 + 321;")
    assert "shipments" in terminal.enter("SHOW TABLES FROM warehouse_e\t.s;")
    assert "4321" in terminal.enter("SELECT * FROM warehouse_east.s.ship\t;")
    assert "8642" in terminal.enter("SELECT 2 * quantity_sent FROM warehouse_east.s.shipments WHERE quantity_s\t > 0;")


def test_ctrl_c_clears_the_line(terminal: Terminal) -> None:
    terminal.type("SELECT nonsense")
    terminal.until("nonsense")
    terminal.interrupt()
    assert "4321" in terminal.enter("SELECT 4000 + 321;")


def test_ctrl_c_cancels_a_query_that_computes(terminal: Terminal, lake: Lake) -> None:
    write(lake.catalog, "s.t", ids(range(20_000)))
    terminal.enter(f"{lake.attach}; USE lake.s;")
    terminal.submit("SELECT count(*) FROM t AS a, t AS b, t AS c WHERE (a.id + b.id + c.id) % 7 = 3;")
    terminal.until_progress()
    assert "cancel" in terminal.interrupt().lower()
    assert "19999" in terminal.enter("SELECT max(id) FROM t;")


def test_ctrl_c_cancels_a_query_that_waits_for_a_catalog(terminal: Terminal, fake: FakeRest) -> None:
    write(fake.catalog, "s.t", ids([4321]))
    asked = threading.Event()
    terminal.enter(f"{fake.attach()};")
    fake.intercept("load_table", lambda *_: asked.set() or fake.hang(), times=1)
    terminal.submit("SELECT * FROM fake.s.t;")
    assert asked.wait(TIMEOUT)
    assert "cancel" in terminal.interrupt().lower()
    assert "4321" in terminal.enter("SELECT * FROM fake.s.t;")


def test_wide_and_long_results_fit(terminal: Terminal, lake: Lake) -> None:
    write(lake.catalog, "s.t", ids(range(100_000, 105_000)))
    terminal.enter(f"{lake.attach};")
    columns = ", ".join(f"repeat('x', 60) AS column_{n}" for n in range(20))
    lines = terminal.enter(f"SELECT id, {columns} FROM lake.s.t ORDER BY id;").splitlines()
    assert any("100000" in line for line in lines)
    assert max(map(len, lines)) <= COLUMNS
    assert len(lines) < 200


def test_history_outlasts_the_shell(lakemoor: Lakemoor) -> None:
    with open_terminal(lakemoor) as first:
        first.enter("SELECT 4000 + 321;")
        first.quit()
    with open_terminal(lakemoor) as second:
        assert "4321" in second.enter(UP)


WITH_CREDENTIALS = {
    "secret": "CREATE SECRET a (TYPE bearer, TOKEN 'hunter2');",
    "lower-case": "create or replace secret a (type basic, username 'u', password = 'hunter2');",
    "after-another": "SELECT 1; CREATE SECRET a (TYPE bearer, TOKEN 'hunter2');",
    "after-a-comment": "/* mine */ CREATE SECRET a (TYPE bearer, TOKEN 'hunter2');",
    "storage-key": "ATTACH 'URL' AS c (TYPE iceberg_rest, S3_ACCESS_KEY 'k', S3_SECRET_KEY 'hunter2');",
    "in-a-url": "ATTACH 'http://user:hunter2@HOST' AS c (TYPE iceberg_rest);",
    "misspelt-verb": "CRAETE SECRET a (TYPE bearer, TOKEN 'hunter2');",
    "misspelt-noun": "CREATE SECERT a (TYPE bearer, TOKEN 'hunter2');",
    "misspelt-key": "CREATE SECRET a (TYPE bearer, TOKNE 'hunter2');",
    "misspelt-noun-and-key": "CREATE SECERT a (TYPE bearer, TOKNE 'hunter2');",
    "misspelt-attach": "ATACH 'URL' AS c (TYPE iceberg_rest, S3_SECRET_KEY 'hunter2');",
    "misspelt-option": "ATTACH 'URL' AS c (TYPE iceberg_rest, S3_SECRTE_KY 'hunter2');",
    "unquoted": "CREATE SECRET a (TYPE bearer, TOKEN hunter2);",
    "double-quoted": 'CREATE SECRET a (TYPE bearer, TOKEN "hunter2");',
    "no-comma": "CREATE SECRET a (TYPE bearer TOKEN 'hunter2';",
    "no-semicolon-before": "SELECT 1 CREATE SECRET a (TYPE bearer, TOKEN 'hunter2');",
    "several-lines": "CREATE SECRET a (TYPE bearer,\rTOKEN\r'hunter2');",
}


@pytest.mark.parametrize("case", WITH_CREDENTIALS)
def test_no_record_holds_a_credential(lakemoor: Lakemoor, terminal: Terminal, fake: FakeRest, case: str) -> None:
    typed = WITH_CREDENTIALS[case].replace("URL", fake.url).replace("HOST", fake.url.removeprefix("http://"))
    terminal.enter("SELECT 'harmless';")
    terminal.enter(typed)
    # The matching is done in SQL, because the terminal would cut long statements short.
    count = "SELECT 'found ' || count(*) AS n FROM system.queries AS q WHERE q.sql LIKE '%{}' || '{}%';"
    assert "found 1" in terminal.enter(count.format("harm", "less"))
    assert "found 0" in terminal.enter(count.format("hun", "ter2"))
    assert terminal.quit() == 0
    history = (lakemoor.home / "history").read_text()
    assert "harmless" in history
    assert "hunter2" not in history


def test_an_abandoned_statement_leaves_no_credential(lakemoor: Lakemoor, terminal: Terminal) -> None:
    terminal.enter("SELECT 'harmless';")
    terminal.type("CREATE SECRET a (TYPE bearer, TOKEN 'hunter2\rmore")
    terminal.until("more")
    terminal.interrupt()
    assert terminal.quit() == 0
    assert "hunter2" not in (lakemoor.home / "history").read_text()


def test_ctrl_c_does_not_disown_a_commit_in_flight(terminal: Terminal, fake: FakeRest) -> None:
    write(fake.catalog, "s.t", ids([1]))
    asked, released = threading.Event(), threading.Event()
    terminal.enter(f"{fake.attach()};")

    def hold(_: Request, proceed: Proceed) -> Reply:
        asked.set()
        released.wait(TIMEOUT)
        return proceed()

    fake.intercept("commit", hold, times=1)
    terminal.submit("INSERT INTO fake.s.t VALUES (2);")
    assert asked.wait(TIMEOUT)
    terminal.type("\x03")
    terminal.until("cannot be cancelled")
    released.set()
    terminal.until("1 row written")
