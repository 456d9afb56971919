"""The form's rules, and the Catalogs page."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.console.driver import Console
from tests.server.probes import HASTY, Gate
from tests.support.fake_rest import FakeRest, refuse
from tests.support.lake import ids, write
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, Served, serve

TOKEN = "partner-token-5c1e9a"


@pytest.fixture
def partner(console: Console, lakemoor: Lakemoor, shop: FakeRest) -> Iterator[Served]:
    """A server with the catalog Partner, whose page is open."""
    with serve(lakemoor, HASTY) as server:
        catalog = {"name": "Partner", "type": "iceberg_rest", "location": shop.url, "options": {"token": TOKEN}}
        assert server.http(ADMIN).request("POST", "/api/v1/catalogs", json=catalog).status_code == 201
        console.open(server, ADMIN)
        console.go_to("Catalogs")
        console.link("Partner").click()
        expect(console.text("2 tables in 2 schemas")).to_be_visible()
        yield server


@pytest.mark.usefixtures("partner")
class TestRegistered:
    def test_only_a_change_to_the_connection_needs_a_test(self, console: Console) -> None:
        console.link("Edit").click()
        expect(console.button("Save changes")).to_be_disabled()
        console.text("Advanced").click()
        console.field("Read only").select_option("Yes")
        expect(console.button("Save changes")).to_be_enabled()

        console.field("Warehouse").fill("sales")
        expect(console.button("Save changes")).to_be_disabled()
        console.pass_test()
        expect(console.button("Save changes")).to_be_enabled()
        console.field("Warehouse").fill("other")
        expect(console.button("Save changes")).to_be_disabled()
        console.pass_test()
        assert console.save() == {"options": {"warehouse": "other", "read_only": True}}

        console.link("Edit").click()
        console.field("Read only").select_option("Default")
        assert console.save() == {"options": {"read_only": None}}

    def test_a_stored_credential_can_be_replaced_and_removed(self, console: Console, shop: FakeRest) -> None:
        console.link("Edit").click()
        expect(console.field("Token")).to_have_text("stored")
        assert TOKEN not in console.page.content()
        console.button("Replace Token").click()
        expect(console.field("Token")).to_be_focused()
        console.field("Token").fill("second-token")
        console.pass_test()
        assert shop.received("list_namespaces")[-1].headers["Authorization"] == "Bearer second-token"
        assert console.save() == {"options": {"token": "second-token"}}

        console.link("Edit").click()
        console.button("Remove Token").click()
        console.pass_test()
        assert console.save() == {"options": {"token": None}}
        expect(console.text("stored")).to_have_count(0)

    def test_a_new_address_needs_the_credentials_again(self, console: Console, tmp_path: Path) -> None:
        (tmp_path / "other").mkdir()
        with FakeRest(tmp_path / "other") as other:
            console.link("Edit").click()
            console.field("Catalog URL").fill(other.url)
            expect(console.text("Enter each stored credential again")).to_be_visible()
            console.button("Test Connection").click()
            expect(console.field("Token")).to_be_focused()
            console.field("Token").fill("other-token")
            console.pass_test()
            assert console.save() == {"location": other.url, "options": {"token": "other-token"}}

    def test_chosen_schemas_are_refreshed(self, console: Console, shop: FakeRest) -> None:
        write(shop.catalog, "eu.returns", ids([3]))
        write(shop.catalog, "us.returns", ids([4]))
        console.button("Refresh").click()
        console.field("Chosen schemas").check()
        expect(console.button("Start refresh")).to_be_disabled()
        console.dialog.get_by_role("option", name="us").click()
        console.button("Start refresh").click()
        expect(console.text("3 tables in 2 schemas")).to_be_visible()
        console.button("Details").first.click()
        expect(console.field("Added tables")).to_have_text("us.returns")

    def test_a_broken_table_is_a_warning_in_the_history(self, console: Console, shop: FakeRest) -> None:
        shop.intercept("load_table", refuse(400, "BadRequestException", "<b>torn</b> metadata"))
        console.button("Refresh").click()
        console.button("Start refresh").click()
        expect(console.text("2 warnings")).to_be_visible()
        console.button("Details").first.click()
        expect(console.text("<b>torn</b> metadata")).to_have_count(2)

    def test_a_schedule_comes_back_as_it_was_entered(self, console: Console) -> None:
        console.link("Edit").click()
        console.field("Repeat").select_option("Cron expression")
        console.field("Cron expression").fill("every day")
        expect(console.alert).to_contain_text("cron")
        console.field("Cron expression").fill("5 4 1 * *")
        console.field("In an outage").select_option("Fail queries")
        console.page.get_by_role("radiogroup", name="Schemas to refresh").get_by_label("Chosen schemas").check()
        console.page.get_by_role("listbox").get_by_role("option", name="eu").click()
        monthly = {"cron": "5 4 1 * *", "time_zone": "UTC", "schemas": ["eu"], "max_snapshot_age": "0"}
        assert console.save() == {"refresh": monthly}

        console.link("Edit").click()
        expect(console.field("Cron expression")).to_have_value("5 4 1 * *")
        expect(console.field("In an outage")).to_have_value("off")
        expect(console.button("Save changes")).to_be_disabled()
        console.field("Repeat").select_option("No schedule")
        assert console.save() == {"refresh": None}

    def test_a_catalog_that_refuses_its_token_does_not_end_the_login(self, console: Console, shop: FakeRest) -> None:
        shop.intercept("load_table", refuse(401, "NotAuthorizedException", "that token has lapsed"))
        console.go_to("Workbench")
        console.run("SELECT * FROM partner.eu.orders")
        expect(console.alert).to_contain_text("that token has lapsed")
        console.run("SELECT 7")
        expect(console.cells).to_have_text(["7"])


def test_a_toml_catalog_is_refreshed_but_not_edited(console: Console, lakemoor: Lakemoor, tmp_path: Path) -> None:
    with Gate(tmp_path) as gate, serve(lakemoor, gate.toml + HASTY) as server:
        console.open(server, ADMIN)
        console.go_to("Catalogs")
        with console.page.expect_response("**/api/v1/catalogs"):
            console.button("Refresh List").click()
        expect(console.text("From lakemoor.toml")).to_be_visible()
        assert not gate.counts()

        gate.hold()
        console.link("gate").click()
        console.button("Refresh").click()
        console.button("Start refresh").click()
        expect(console.field("Refresh progress")).to_be_visible()
        expect(console.link("Edit").or_(console.button("Delete"))).to_have_count(0)
        console.go_to("Catalogs")
        expect(console.text("Refreshing")).to_be_visible()
        gate.open()
        expect(console.text("Ready")).to_be_visible()
