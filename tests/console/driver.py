"""Finds the console's parts as a person does: by their roles and their labels."""

from collections.abc import Mapping

from playwright.sync_api import Download, Locator, Page, expect

from tests.support.served import Served


class Console:
    def __init__(self, page: Page) -> None:
        self.page = page
        self.origin: str | None = None
        self.editor = page.get_by_role("textbox", name="SQL")
        self.output = page.get_by_role("region", name="Output")
        self.cells = page.get_by_role("gridcell")
        self.alert = page.get_by_role("alert")
        self.dialog = page.get_by_role("dialog")
        self.tree = page.get_by_role("tree")

    def open(self, server: Served, token: str | None = None) -> None:
        """With a token, through a link like the one that the server prints."""
        self.origin = server.http_url
        self.page.goto(f"{server.http_url}/#token={token}" if token else server.http_url)
        if token:
            expect(self.editor).to_be_focused()

    def button(self, name: str) -> Locator:
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name: str) -> Locator:
        return self.page.get_by_role("link", name=name, exact=True).first

    def field(self, label: str) -> Locator:
        return self.page.get_by_label(label, exact=True)

    def text(self, text: str) -> Locator:
        return self.page.get_by_role("main").get_by_text(text)

    def node(self, name: str) -> Locator:
        return self.tree.get_by_role("treeitem").filter(has=self.page.get_by_text(name, exact=True))

    def fill(self, values: Mapping[str, str]) -> None:
        for label, value in values.items():
            self.field(label).fill(value)

    def go_to(self, name: str) -> None:
        self.page.get_by_role("navigation").get_by_role("link", name=name).click()

    def write(self, sql: str) -> None:
        self.editor.press("ControlOrMeta+a")
        self.page.keyboard.insert_text(sql)

    def run(self, sql: str) -> None:
        self.write(sql)
        self.button("Run all").click()

    def pass_test(self) -> None:
        self.button("Test Connection").click()
        expect(self.text("The test passed.")).to_be_visible()

    def save(self) -> object:
        """Saves the edit of a catalog, and gives what was sent."""
        with self.page.expect_request(lambda request: request.method == "PATCH") as sent:
            self.button("Save changes").click()
        expect(self.link("Edit")).to_be_visible()
        return sent.value.post_data_json

    def download(self, button: str) -> Download:
        with self.page.expect_download() as started:
            self.button(button).click()
        return started.value

    def downloaded_text(self, button: str) -> str:
        return self.download(button).path().read_bytes().decode()

    def tab_to(self, target: Locator, key: str = "Tab") -> None:
        expect(target).to_be_visible()
        for _ in range(60):
            if target.evaluate("(element) => element.matches(':focus')"):
                return
            self.page.keyboard.press(key)
        raise AssertionError(f"the keyboard does not reach {target}")
