import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from urllib.parse import urlencode, urlsplit

import pytest
from chat_server import serving
from client_rig import ClaudeCode, only_loopback
from helpers import Session, Site, chat, on_both_stores, pids_in, require, sqlite_only, wait_for
from playwright.sync_api import sync_playwright

pytestmark = on_both_stores
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script> is in the ledger template'
TICKETS = {"title": "Tickets", "source": "sql", "database": "shop.db", "query": "SELECT id FROM tickets", "limit": 1}
VIEWS = ("Wake", "Sessions", "Memories", "Notes", "Actions", "Shadow", "Agents", "Status")


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require(shutil.which("chromium"), "Chromium"), args=quiet)


@pytest.fixture
def served(site):
    """Starts the page, and returns its address."""

    def stop(server):
        server.send_signal(signal.SIGINT)
        assert server.communicate(timeout=30) == ("", "")

    def start(*options):
        server = site.start("ui", *options, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        stack.callback(stop, server)
        return server.stdout.readline().strip()

    with ExitStack() as stack:
        yield start


@pytest.fixture
def opened(served, browser):
    """Opens the page at the width of a phone."""

    def start(view, *options):
        page.goto(address := served(*options))
        own.add(urlsplit(address).netloc)
        visit(page, view)
        return page

    page, own, requested, complaints = browser.new_page(viewport={"width": 360, "height": 700}), set(), set(), []
    page.on("request", lambda request: requested.add(urlsplit(request.url).netloc))
    page.on("console", lambda message: complaints.append(message.text))
    yield start
    page.close()
    assert (requested - {""}, complaints) == (own, [])


def visit(page, name, role="link", within=":root"):
    with page.expect_navigation():
        page.locator(within).get_by_role(role, name=name, exact=True).first.press("Enter")
    assert page.locator("main img, main script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    return page.inner_text("main")


def search(page, words):
    page.get_by_role("searchbox").fill(words)
    return visit(page, "Search", role="button")


def is_in_view(page, selector):
    return 0 <= page.locator(selector).bounding_box()["y"] < 700


def timeless(text):
    return re.sub(r"\d\d:\d\d UTC|\d+\w ago", "", text)


def test_looking_changes_nothing_and_text_stays_text(site, opened):
    site.workspace.ingest(site.write("trial.jsonl", chat("Good morning.", MARKUP)))
    site.workspace.remember(MARKUP, ref="trial#line_2", trajectory="<b>bold</b>")
    site.workspace.once(MARKUP, lambda: MARKUP)
    site.workspace.wake()
    site.workspace.note("doing", MARKUP)
    before, page = list(site.workspace.export()), opened("Status")
    assert [name for name in VIEWS if MARKUP[:40] in visit(page, name)] == ["Wake", "Memories", "Notes", "Actions"]
    visit(page, "Memories")
    visit(page, "<b>bold</b>")
    visit(page, MARKUP)
    assert page.inner_text("mark") == MARKUP
    assert page.locator("form[method=post]").count() == 0
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") != light
    assert list(site.workspace.export()) == before


def test_each_view_of_an_empty_workspace_names_the_next_step(opened):
    page = opened("Status")
    assert page.inner_text("h1") == "All is well"
    assert [name for name in VIEWS if "capsule --home" not in visit(page, name)] == []


def test_a_killed_runner_is_dead_and_an_old_failure_is_over(site, opened):
    with site.start("run", "--", "sh", "-c", "echo $$ > pids; exec sleep 60") as runner:
        [child] = wait_for(lambda: pids_in(site.home / "pids"))
        runner.kill()
    os.kill(child, signal.SIGKILL)
    page = opened("Agents")
    assert all(words in page.inner_text("#agent-1") for words in ("dead", "Loop 1 was cut short", "no runner"))
    site.run("run", "--loops", 1, "true")
    assert "All is well" in visit(page, "Status")
    assert [each.get_attribute("class") for each in page.locator(".loops rect").all()] == ["failed", "well"]
    visit(page, "Agents")
    assert page.locator(".alarm, .loud").count() == 0
    visit(page, "billing")
    assert page.inner_text("#text").startswith("# capsule wake: billing")


def test_wake_has_the_turn_that_no_hook_has_saved(site, opened, terminal):
    client = terminal()
    client.turn("Paint it red.", "It is red.")
    client.session.user("No, paint it blue.")
    before, page = list(site.workspace.export()), opened("Wake")
    assert list(site.workspace.export()) == before
    assert "paint it blue" in page.text_content("#text")
    assert timeless(page.text_content("#text")) == timeless(site.workspace.wake(record=False).text)


def test_wake_marks_what_is_not_approved_and_warns_of_cuts(site, opened):
    site.run("connect", "claude-code")
    who = {"title": "Who", "role": "identity", "text": "Line.\n" * 9}
    site.configure({"title": "Probe", "source": "command", "command": "echo $((6*7000))"})
    page = opened("Wake")
    assert "is not approved" in page.inner_text(".alarm")
    assert "42000" not in page.inner_text("#text")
    site.configure(who, budget={"lines": 5}, boot={"order": ["capsule", "handoff"]})
    assert all(words in visit(page, "Wake") for words in ("alone are over the budget", "leaves out its actions"))


def test_a_row_beyond_the_limit_is_a_change_and_a_failure_is_red(site, opened):
    site.database("shop.db", "CREATE TABLE tickets (id); INSERT INTO tickets VALUES (1), (2)")
    site.configure(TICKETS)
    site.wake()
    page = opened("Wake")
    assert "Nothing has changed" in page.inner_text("#changes")
    site.database("shop.db", "INSERT INTO tickets VALUES (3)")
    visit(page, "Wake")
    assert page.inner_text("ins") == "(2 more)"
    (site.home / "shop.db").unlink()
    visit(page, "Wake")
    assert page.inner_text("ins.bad").startswith("UNKNOWN")


@sqlite_only
def test_the_wake_view_is_what_a_real_clients_model_is_sent(site, opened):
    site.configure({"title": "Probe", "source": "command", "command": "echo approved"}, recall={"model": "none"})
    site.workspace.note("priority", "Clear the queue")
    site.run("connect", "claude-code")
    page = opened("Wake")
    visit(page, "As claude-code gets it")
    with only_loopback(), serving((client := ClaudeCode(site.home)).handler()) as url:
        client.configure(url, {})
        client.environment["PATH"] = f"{sys.prefix}/bin:/usr/bin:/bin"
        [sent] = client.ask("Hello.")
    assert json.dumps(timeless(page.text_content("#text")).strip(), ensure_ascii=False)[1:-1] in timeless(sent)


def test_a_pasted_command_settles_the_key_in_its_own_ledger(site, opened, tmp_path):
    site.run("once", "refund:88", "--", "false", status=1)
    command = opened("Actions").locator(".command").first.inner_text()
    other = Site(tmp_path / "other")
    other.run(*command.split()[1:])
    assert (site.workspace.action("refund:88").state, other.workspace.action("refund:88")) == ("done", None)


def test_a_shadow_says_where_its_fix_goes_and_closes(site, opened):
    site.database("shop.db", "CREATE TABLE tickets (id, status); INSERT INTO tickets VALUES (4471, 'open')")
    page = opened("Shadow")
    page.locator(".dot.unseen").first.click()
    assert f"Fix for support, in {site.home}/capsule.toml" in page.inner_text(":target")
    site.workspace.accept_shadow("shop.db:tickets", "Another team's")
    assert "closed" in visit(page, "Shadow")
    assert page.locator(".alarm, .unseen, .command").count() == 0


def test_a_hit_opens_at_its_passage_and_the_transcript_can_be_read_to_both_ends(site, opened):
    long = "The weather was much the same today.\n\n" * 200 + "The pump is loud above 2,000 rpm."
    site.configure(recall={"model": "none"})
    site.workspace.ingest(site.write("trial.jsonl", chat(*["Ok."] * 230, long, *["Ok."] * 230)))
    page = opened("Memories")
    search(page, "loud pump")
    page.locator("#hits .said a").first.click()
    page.wait_for_selector("#match")
    assert "2,000 rpm" in page.inner_text("mark")
    assert len(page.inner_text("mark")) < 900
    assert is_in_view(page, "mark")
    for words, edge, end in (("Earlier", "first", "starts here"), ("Later", "last", "ends here")):
        while page.get_by_role("link", name=words).count():
            place = getattr(page.locator("article h2"), edge).inner_text()
            visit(page, words)
            assert (page.inner_text("#at"), is_in_view(page, "#at")) == (place, True)
        assert end in page.inner_text("main")
    visit(page, "Back to the list")
    assert page.get_by_role("searchbox").input_value() == "loud pump"


def test_every_hit_memory_and_old_value_can_be_reached(site, opened, later):
    workspace = site.workspace
    site.configure(recall={"model": "none"})
    workspace.ingest(site.write("talk.jsonl", chat("Ok then.")))
    workspace.remember("An idle kettle", importance=0.1)
    later(100 * 86400)
    workspace.consolidate()
    for n in range(28):
        workspace.remember(f"Kettle {n} is copper")
    for essence in ("The kettle lid rattles", "The spout drips. " * 50 + "The end."):
        workspace.remember(essence, ref="talk#line_1")
    workspace.remember("We live in Leeds", key="home")
    workspace.remember("York is our town now", key="home")
    page = opened("Memories")
    assert "Archived 1" in page.inner_text("#filters")
    found = search(page, "kettle") + visit(page, "More hits")
    assert all(
        words in found for words in ("30 hits", "The end.", "An idle kettle", *map("Kettle {} is".format, range(28)))
    )
    search(page, "town")
    assert "We live in Leeds" in visit(page, "History")


def test_browsing_by_time_with_the_keyboard(site, opened):
    for n in range(60):
        site.workspace.remember(f"Crate {n} left", context={"date": f"2026-{n % 6 + 1:02}-15"})
    page = opened("Memories")
    page.get_by_role("button", name="Search").press("Tab")
    assert page.evaluate("document.activeElement.textContent") == "Older"
    assert page.locator(".period").first.bounding_box()["height"] > 24
    assert "2026-06-15" in page.inner_text(".period")
    page.get_by_label("Date").fill("2026-02-20")
    visit(page, "Jump", role="button")
    assert page.locator("#list li").count() == 20
    assert "1 to 50 of 60" in visit(page, "All current")


def test_sessions_open_their_outline_and_transcript_and_another_project_can_be_chosen(site, opened, tmp_path):
    session = Session(tmp_path).user("Mend the sail.", gitBranch="rigging").agent("Looking.").agent("It is mended.")
    site.workspace.ingest(session.path, embed=False)
    Site(tmp_path / "other").run("connect")
    page = opened("Sessions")
    assert all(words in page.inner_text("main") for words in ("2026-03-02", "rigging"))
    assert "Looking." not in visit(page, "Mend the sail.")
    assert "Looking." in visit(page, "Read the transcript")
    page.click("#projects summary")
    assert "No session is stored" in visit(page, str(tmp_path / "other"))


def test_a_person_curates(site, opened):
    workspace = site.workspace
    workspace.remember("The bilge pump in cart.py is loud")
    workspace.hint("Look at the bilge pump in cart.py", "s")
    workspace.note("next", "Ring the bank")
    for key in ("refund:1", "refund:2"):
        site.run("once", key, "--", "false", status=1)
    page = opened("Memories", "--edit")
    details = visit(page, "Details")
    assert all(words in details for words in ("written by support", "last given as a hint"))
    visit(page, "Pin", role="button")
    page.get_by_role("textbox").fill("The bilge pump is quiet")
    visit(page, "Correct", role="button")
    assert [each.essence for each in workspace.memories(pinned=True).memories] == ["The bilge pump is quiet"]
    visit(page, "Details")
    assert "pump is quiet" in visit(page, "Forget", role="button")
    assert workspace.memories().total == 1
    visit(page, "Yes, forget it", role="button")
    visit(page, "Notes")
    visit(page, "Close", role="button")
    visit(page, "Actions")
    visit(page, "It happened", role="button")
    visit(page, "It did not happen", role="button")
    assert workspace.actions("in_doubt").total == 1
    visit(page, "Yes, release it", role="button")
    assert (workspace.memories().total, workspace.notes()) == (0, [])
    assert [action.state for action in workspace.actions().actions] == ["done", "released"]


@sqlite_only
def test_it_needs_the_token_its_own_host_and_for_an_edit_the_flag_and_its_own_origin(site, served):
    def status(address, path, form=None, **headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("POST" if form else "GET", path, form and urlencode(form), headers)
        return connection.getresponse().status

    note, reading, editing = site.workspace.note("next", "Ring"), urlsplit(served()), urlsplit(served("--edit"))
    query = reading.query
    assert (reading.hostname, status(reading, f"/?{query}")) == ("127.0.0.1", 200)
    assert [
        status(reading, "/"),
        status(reading, "/?token=%C3%A9"),
        status(reading, f"/?{query}", Host="x.example"),
    ] == [403] * 3
    assert [status(reading, f"/x?{query}"), status(reading, f"/line?{query}&ref=%00")] == [404, 400]
    form, own = {"step": "close", "id": note.id, "token": editing.query.partition("=")[2]}, f"http://{editing.netloc}"
    assert status(reading, "/edit", form | {"token": query.partition("=")[2]}, Origin=f"http://{reading.netloc}") == 405
    tries = ((form, {}), (form, {"Origin": "http://127.0.0.1:1"}), (form | {"token": "x"}, {"Origin": own}))
    assert [status(editing, "/edit", each, **headers) for each, headers in tries] == [403] * 3
    assert site.workspace.notes()
    assert status(editing, "/edit", form, Origin=own) == 303


def test_a_page_from_before_a_new_claim_cannot_release_it(site, opened):
    with pytest.raises(ZeroDivisionError):
        site.workspace.once("k", lambda: 1 / 0)
    page = opened("Actions", "--edit")
    site.workspace.release("k")
    site.workspace.claim("k")
    page.get_by_role("button", name="It did not happen").click()
    form = page.eval_on_selector("form.edit", "form => Object.fromEntries(new FormData(form))")
    own = f"http://{urlsplit(page.url).netloc}"
    assert "nothing was changed" in page.request.post(f"{own}/edit", form=form, headers={"Origin": own}).text()
    assert site.workspace.action("k").state == "running"
