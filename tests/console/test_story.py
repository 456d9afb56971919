"""A catalog's whole life, against the testbed's Hive Metastore."""

from playwright.sync_api import expect

from tests.console.driver import Console
from tests.support import kinds
from tests.support.lake import ids
from tests.support.lakemoor import Lakemoor
from tests.support.relay import Relay
from tests.support.served import ADMIN, serve
from tests.support.testbed import S3, unique


def test_a_catalog_from_its_first_test_to_its_deletion(console: Console, lakemoor: Lakemoor, dead_url: str) -> None:
    hive, s3, page = kinds.hms(), S3.of("S3"), console.page
    # The connection test reads from the first schemas, which must not be those that other tests have damaged.
    sales, hidden = hive.new_schema("a0_sales"), hive.new_schema("hidden")
    history = page.get_by_role("table", name="History")

    def add_table(name: str) -> None:
        rows = ids([1, 2, 3])
        hive.peer.create_table((sales, name), rows.schema, location=f"s3://lake/{unique(name)}").append(rows)

    def pick(schema: str) -> None:
        console.field("Search schemas").fill(schema)
        page.get_by_role("option", name=schema).click()

    def refresh() -> None:
        console.button("Refresh").click()
        console.button("Start refresh").click()

    add_table("orders")
    with Relay(hive.address) as relay, serve(lakemoor) as server:
        console.open(server)
        console.field("Access token").fill(ADMIN)
        console.button("Log in").click()
        console.go_to("Catalogs")
        expect(console.text("No catalogs yet")).to_be_visible()

        console.link("New catalog").click()
        console.field("Name").fill("Sales Lake_EU")
        expect(console.text("Its id is sales-lake-eu")).to_be_visible()
        console.field("Type").select_option("Hive Metastore")
        console.field("Metastore address").fill(dead_url.removeprefix("http://"))
        console.text("S3 storage").click()
        console.fill({"S3 endpoint": s3.endpoint, "S3 region": s3.region})
        console.fill({"S3 access key": s3.key, "S3 secret key": s3.secret})
        console.button("Test Connection").click()
        steps = console.field("Steps of the test")
        expect(steps.get_by_role("img", name="Failed")).to_be_visible()
        expect(steps).to_contain_text("refused")
        expect(console.button("Create catalog")).to_be_disabled()
        expect(console.field("Chosen schemas")).to_have_count(0)

        console.field("Metastore address").fill(relay.address)
        console.pass_test()
        expect(steps.get_by_role("img", name="Passed")).to_have_count(4)
        console.field("Chosen schemas").check()
        pick(sales)
        console.button("Create catalog").click()
        expect(console.text("1 table in 1 schema")).to_be_visible()

        console.go_to("Workbench")
        console.node("Sales Lake_EU").click()
        expect(console.node(sales)).to_be_visible()
        expect(console.node(hidden)).to_have_count(0)
        expect(console.node("Sales Lake_EU")).to_contain_text("snapshot")
        console.run(f"SELECT sum(id) FROM sales_lake_eu.{sales}.orders")
        expect(console.cells).to_have_text(["6"])

        add_table("returns")
        console.go_to("Catalogs")
        console.link("Sales Lake_EU").click()
        refresh()
        expect(console.text("2 tables in 1 schema")).to_be_visible()
        history.get_by_role("button", name="Details").first.click()
        expect(console.field("Added tables")).to_have_text(f"{sales}.returns")

        console.link("Edit").click()
        console.field("Repeat").select_option("Weekly")
        console.field("Day").select_option("Friday")
        console.field("Time").fill("07:30")
        console.field("Time zone").select_option("Asia/Tokyo")
        expect(console.field("Next runs").get_by_role("listitem").filter(has_text="07:30 GMT+9")).to_have_count(5)
        weekly = {"cron": "30 7 * * FRI", "time_zone": "Asia/Tokyo", "schemas": None, "max_snapshot_age": None}
        assert console.save() == {"refresh": weekly}
        expect(console.text("Fridays at 07:30 (Asia/Tokyo)")).to_be_visible()

        console.link("Edit").click()
        console.field("Name").fill("Sales")
        pick(hidden)
        assert console.save() == {"name": "Sales", "schemas": [sales, hidden]}
        expect(console.text("2 tables in 2 schemas")).to_be_visible()

        relay.go_down()
        refresh()
        expect(console.alert).to_contain_text(relay.address)
        console.go_to("Workbench")
        console.run(f"SELECT sum(id) + 1 FROM sales.{sales}.orders")
        expect(console.cells).to_have_text(["7"])
        expect(console.output).to_contain_text("snapshot")

        console.go_to("Catalogs")
        expect(console.alert).to_contain_text(relay.address)
        log = console.downloaded_text("Download log")
        assert relay.address in log
        assert s3.secret not in log

        relay.down = False
        console.button("Retry").click()
        expect(page.get_by_role("cell", name="Ready")).to_be_visible()

        console.link("Sales").click()
        console.button("Delete").click()
        expect(console.dialog).to_contain_text("The metastore and the data are not touched.")
        console.button("Delete catalog").click()
        expect(console.text("No catalogs yet")).to_be_visible()
        console.go_to("Workbench")
        console.button("Run").click()
        expect(console.alert).to_contain_text("sales")
        expect(console.node("Sales")).to_have_count(0)
    assert hive.peer.load_table((sales, "orders")).scan().count() == 3
