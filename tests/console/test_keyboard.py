"""No pointer is used here."""

from playwright.sync_api import Locator, expect

from tests.console.driver import Console
from tests.support.fake_rest import FakeRest
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, serve


def test_a_catalog_is_created_queried_and_deleted(console: Console, lakemoor: Lakemoor, shop: FakeRest) -> None:
    page, keyboard = console.page, console.page.keyboard

    def press(*keys: str) -> None:
        for key in keys:
            keyboard.press(key)

    def activate(target: Locator, by: str = "Tab") -> None:
        console.tab_to(target, by)
        press("Enter")

    def enter(target: Locator, text: str, by: str = "Tab") -> None:
        console.tab_to(target, by)
        keyboard.type(text)

    with serve(lakemoor) as server:
        console.open(server)
        expect(console.field("Access token")).to_be_focused()
        keyboard.type(f"{ADMIN}\n")
        activate(console.link("Catalogs"), "Shift+Tab")
        expect(page.get_by_role("heading", name="Catalogs")).to_be_focused()
        activate(console.link("New catalog"))
        enter(console.field("Name"), "shop")
        enter(console.field("Type"), "Iceberg")
        enter(console.field("Catalog URL"), f"{shop.url}\n")
        console.tab_to(console.field("All schemas"))
        press("ArrowRight")
        console.tab_to(page.get_by_role("listbox"))
        press("ArrowDown", "Space")
        activate(console.button("Create catalog"))
        expect(console.text("1 table in 1 schema")).to_be_visible()

        activate(console.link("Workbench"), "Shift+Tab")
        expect(console.editor).to_be_focused()
        keyboard.type("FROM ")
        enter(console.field("Search tables and columns"), "orders", "Shift+Tab")
        expect(console.tree.get_by_role("treeitem")).to_have_count(2)
        expect(console.node("orders")).to_be_visible()
        press("ArrowDown", "End", "ArrowRight")
        expect(console.node("id")).to_be_visible()
        expect(console.tree).to_have_attribute("aria-activedescendant", console.node("orders").get_attribute("id"))
        press("Enter")
        expect(console.editor).to_be_focused()
        press("ControlOrMeta+Enter")
        activate(page.get_by_role("grid"))
        expect(console.dialog.locator("pre")).to_have_text("18")
        press("Escape")
        expect(page.get_by_role("grid")).to_be_focused()
        console.tab_to(page.get_by_role("tab", name="Result"), "Shift+Tab")
        press("ArrowLeft")
        expect(page.get_by_role("table", name="Recent queries")).to_contain_text("orders")

        activate(console.link("Catalogs"), "Shift+Tab")
        activate(console.link("shop"))
        activate(console.button("Delete"))
        expect(console.button("Cancel")).to_be_focused()
        press("Enter")
        expect(console.button("Delete")).to_be_focused()
        press("Enter")
        activate(console.button("Delete catalog"))
        expect(console.text("No catalogs yet")).to_be_visible()
