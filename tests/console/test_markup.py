"""HTML in a name, a comment, a value or an error stays text."""

from playwright.sync_api import expect

from tests.console.driver import Console
from tests.support.fake_rest import FakeRest, refuse
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, serve

HTML = "<img src=x onerror=alert(1)><marquee>hi"


def shows_as_text(console: Console, times: int = 1) -> None:
    expect(console.text(HTML).nth(times - 1)).to_be_visible()
    expect(console.page.locator("[onerror], marquee")).to_have_count(0)


def test_in_the_workbench(workbench: Console) -> None:
    def output_shows(sql: str) -> None:
        workbench.run(sql)
        expect(workbench.output).to_contain_text(HTML)
        shows_as_text(workbench)

    output_shows(f"""SELECT '{HTML}' AS "{HTML}" """)
    workbench.cells.first.dblclick()
    expect(workbench.dialog.get_by_text(HTML)).to_have_count(2)
    workbench.button("Close").click()
    output_shows(f"SELECT CAST('{HTML}' AS INT)")
    output_shows(f"EXPLAIN SELECT * FROM home.city.stations WHERE station_name = '{HTML}'")
    output_shows(f"""CREATE TABLE home.city.odd ("{HTML}" INT COMMENT '{HTML}');
        SELECT comment FROM home.information_schema.columns WHERE table_name = 'odd'""")
    for name in ["home", "city", "odd"]:
        workbench.node(name).click()
    expect(workbench.node(HTML)).to_be_visible()
    workbench.page.get_by_role("tab", name="Recent queries").click()
    expect(workbench.output).to_contain_text(f"CAST('{HTML}' AS INT)")
    shows_as_text(workbench)


def test_on_the_catalog_pages(console: Console, lakemoor: Lakemoor, fake: FakeRest) -> None:
    fake.catalog.create_namespace(HTML)
    with serve(lakemoor) as server:
        console.open(server, ADMIN)
        console.go_to("Catalogs")
        console.link("New catalog").click()
        console.field("Type").select_option("Iceberg REST")
        console.fill({"Name": "odd", "Catalog URL": fake.url})
        fake.intercept("list_namespaces", refuse(400, "BadRequestException", HTML), times=1)
        console.button("Test Connection").click()
        shows_as_text(console)
        console.pass_test()
        console.field("Chosen schemas").check()
        console.page.get_by_role("option", name=HTML).click()
        console.button("Create catalog").click()
        expect(console.text("0 tables in 1 schema")).to_be_visible()
        console.button("Details").click()
        shows_as_text(console, 2)

        fake.intercept("list_namespaces", refuse(400, "BadRequestException", HTML))
        console.button("Refresh").click()
        console.button("Start refresh").click()
        expect(console.alert).to_contain_text(HTML)
        console.go_to("Catalogs")
        shows_as_text(console)
