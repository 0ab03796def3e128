import http.client
import re
import shutil
import signal
import subprocess
from urllib.parse import urlsplit

import pytest
from helpers import chat, require
from playwright.sync_api import sync_playwright

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script> is in the ledger template'


@pytest.fixture
def address(site):
    site.database(
        "shop.db", "CREATE TABLE tickets (id, status); INSERT INTO tickets VALUES (4471, 'open'), (4472, 'open')"
    )
    site.configure({"title": "Long", "text": "one\ntwo\nthree", "limit": 1})
    workspace = site.workspace
    workspace.ingest(site.write("trial.jsonl", chat("Good morning.", "The pump is loud above 2,000 rpm.", MARKUP)))
    workspace.remember("The pump needs a look", ref="trial#line_2", trajectory="safety concern")
    workspace.remember(MARKUP, ref="trial#line_3", trajectory="<b>bold</b>")
    workspace.once(MARKUP, lambda: MARKUP)
    site.run("once", "refund:88", "--", "false", status=1)
    workspace.wake()
    workspace.note("doing", MARKUP)
    before = list(workspace.export())
    with site.start("ui", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=30) == ("", "")
    assert list(workspace.export()) == before


@pytest.fixture
def page(address):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=require(shutil.which("chromium"), "Chromium"), args=quiet)
        page, requested, complaints = browser.new_page(viewport={"width": 360, "height": 700}), [], []
        page.on("request", lambda request: requested.append(urlsplit(request.url).netloc))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(address)
        yield page
        assert set(requested) == {urlsplit(address).netloc}
        assert not complaints


def visit(page, name, role="link"):
    with page.expect_navigation():
        page.get_by_role(role, name=name, exact=True).press("Enter")
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_wake_shadow_actions_and_agents(site, page):
    visit(page, "Wake")
    shown, printed = page.text_content("#text"), site.workspace.wake(record=False).text
    assert re.sub(r"\d", "", shown) == re.sub(r"\d", "", printed)  # the clock has moved on
    assert "2 of 3" in page.inner_text("#cut")
    assert page.locator("#budget rect").count() > 3
    assert MARKUP in page.inner_text("#changes")
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light

    visit(page, "Shadow")
    page.locator(".dot.unseen").first.click()
    assert "shop.db:tickets" in page.inner_text(":target")
    assert "[[section]]" in page.inner_text(":target")

    visit(page, "Actions")
    first = page.locator("main section").first.inner_text()
    assert all(part in first for part in ("In doubt", "exit status 1", "capsule ledger release refund:88"))
    assert MARKUP in page.inner_text("#done")

    visit(page, "Agents")
    assert page.get_by_role("row", name="support").locator("td").first.inner_text() == "1"
    assert "never" in page.get_by_role("row", name="billing").inner_text()
    visit(page, "billing")
    assert page.inner_text("#text").startswith("# capsule wake: billing")


def test_memories_are_searched_and_one_click_leads_to_the_line(page):
    visit(page, "Memories")
    visit(page, "<b>bold</b>")
    visit(page, MARKUP)
    assert page.inner_text("mark") == MARKUP
    visit(page, "Memories")
    page.get_by_role("searchbox").fill("which machine is noisy? pump")
    visit(page, "Search", role="button")
    visit(page, "The pump needs a look")
    assert page.inner_text("#cited mark") == "The pump is loud above 2,000 rpm."


def test_it_needs_the_token_and_its_own_host_name_and_only_reads(address):
    def status(path, method="GET", **headers):
        connection = http.client.HTTPConnection(urlsplit(address).netloc)
        connection.request(method, path, headers=headers)
        return connection.getresponse().status

    query = urlsplit(address).query
    assert urlsplit(address).hostname == "127.0.0.1"
    assert status(f"/?{query}") == 200
    assert [status("/"), status("/?token=%C3%A9"), status(f"/?{query}", Host="shop.example")] == [403] * 3
    assert [status(f"/?{query}", "POST"), status(f"/x?{query}"), status(f"/line?{query}&ref=%00")] == [405, 404, 400]
