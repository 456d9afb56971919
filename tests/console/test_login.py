"""Who gets in, and what ends a login or a session."""

from playwright.sync_api import expect

from tests.console.driver import Console
from tests.server.probes import until_metric
from tests.support.lakemoor import Lakemoor
from tests.support.served import ADMIN, ANA, Served, serve
from tests.support.server import Reply, Request, Server


def test_the_token_leaves_the_address_and_outlasts_a_reload(workbench: Console) -> None:
    assert ADMIN not in workbench.page.url
    workbench.run("CREATE TEMP TABLE kept AS SELECT 5 AS n")
    expect(workbench.output).to_contain_text("·")
    workbench.page.reload()
    workbench.run("FROM kept")
    expect(workbench.cells).to_have_text(["5"])


def test_a_password_logs_in_and_logging_out_ends_the_session(console: Console, lakemoor: Lakemoor) -> None:
    hashed = lakemoor.command("hash-password", stdin="pass: wörd ✓\n").succeeded().stdout.strip()
    with serve(lakemoor, f"[[auth.users]]\nname = 'cy'\npassword_hash = '{hashed}'\n") as server:
        console.open(server)
        console.field("User and password").check()
        console.fill({"User": "cy", "Password": "wrong"})
        console.button("Log in").click()
        expect(console.alert).to_be_visible()
        console.field("Password").fill("pass: wörd ✓")
        console.button("Log in").click()
        expect(console.node("home")).to_be_visible()
        until_metric(server, "lakemoor_sessions", 1)

        console.button("Log out").click()
        expect(console.button("Log in")).to_be_visible()
        assert console.page.evaluate("sessionStorage.length") == 0
        until_metric(server, "lakemoor_sessions", 0)


def test_a_login_that_is_refused_later_keeps_the_editors_text(workbench: Console) -> None:
    expect(workbench.node("home")).to_be_visible()
    workbench.page.evaluate("sessionStorage.authorization = 'Bearer lapsed'")
    workbench.run("SELECT 42")
    workbench.field("Access token").fill(ADMIN)
    workbench.button("Log in").click()
    expect(workbench.editor).to_have_text("SELECT 42")


def test_a_statement_is_not_run_in_place_of_an_expired_session(workbench: Console, server: Served) -> None:
    expect(workbench.node("home")).to_be_visible()
    session = workbench.page.evaluate("sessionStorage.session")
    assert server.http(ADMIN).request("DELETE", f"/api/v1/sessions/{session}").status_code == 204
    workbench.run("SELECT 1")
    expect(workbench.alert).to_contain_text("did not run")
    expect(workbench.text("A new one has started")).to_be_visible()
    workbench.button("Run").click()
    expect(workbench.cells).to_have_text(["1"])


def test_a_user_who_is_no_admin_gets_only_the_workbench(console: Console, server: Served) -> None:
    console.open(server, ANA)
    console.page.goto(f"{server.http_url}/#/catalogs")
    console.run("SELECT station_name FROM home.city.stations")
    expect(console.cells).to_have_text(["Harbour"])
    expect(console.page.get_by_role("link")).to_have_text(["Workbench"])


class OtherSite(Server):
    def answer(self, request: Request) -> Reply:
        return Reply(200, b"<!doctype html><title>Another site</title>", {"Content-Type": "text/html"})


SEND_FROM_ELSEWHERE = """async ([url, token]) => {
  const post = { method: 'POST', body: '{"sql": "CREATE SCHEMA home.forged"}', credentials: 'include' };
  await fetch(url, { ...post, mode: 'no-cors' });
  const withToken = fetch(url, { ...post, headers: { Authorization: `Bearer ${token}` } });
  return withToken.then(() => 'answered', () => 'blocked');
}"""


def test_another_site_cannot_act_with_the_login(workbench: Console, server: Served) -> None:
    url = f"{server.http_url}/api/v1/sql"
    with OtherSite() as site:
        other = workbench.page.context.new_page()
        other.goto(site.url)
        with other.expect_response(url) as plain:
            assert other.evaluate(SEND_FROM_ELSEWHERE, [url, ADMIN]) == "blocked"
        assert plain.value.status == 401
        with other.expect_console_message(lambda message: "frame-ancestors" in message.text):
            other.set_content(f'<iframe src="{server.http_url}/"></iframe>')
    assert "forged" not in str(server.http(ADMIN).rows("SHOW SCHEMAS FROM home"))
