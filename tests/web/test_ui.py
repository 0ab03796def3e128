import http.client
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import tomllib
from contextlib import ExitStack
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest
import uvicorn
from chat_server import serving
from client_rig import ClaudeCode, only_loopback
from helpers import Session, Site, chat, on_both_stores, pids_in, require, wait_for
from playwright.sync_api import sync_playwright
from servers import free_port

from capsulekit.config.finding import Seeker, find_paths
from capsulekit.store import agents
from capsulekit.web import server as web

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script> is in the ledger template'
TICKETS = {"title": "Tickets", "source": "sql", "database": "shop.db", "query": "SELECT id FROM tickets", "limit": 1}
VIEWS = ("Wake", "Sessions", "Memories", "Notes", "Actions", "Shadow", "Agents", "Status")


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=require(shutil.which("chromium"), "Chromium"), args=quiet)
        yield chromium.new_context(viewport={"width": 360, "height": 700})


@pytest.fixture(scope="module")
def server():
    """One for all tests. Each gives it the site of its own workspace."""

    async def application(scope, receive, send):
        await shared.site.application(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", 0))
    shared = SimpleNamespace(address=f"127.0.0.1:{listener.getsockname()[1]}", site=None)
    running = uvicorn.Server(uvicorn.Config(application, log_level="error", lifespan="off"))
    (thread := threading.Thread(target=running.run, args=([listener],))).start()
    yield shared
    running.should_exit = True
    thread.join()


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
def opened(site, server, browser):
    """Opens the page at the width of a phone."""

    def start(view, *options, folder=site.home):
        server.site = web.Site(find_paths(start=folder), None, may_edit="--edit" in options)
        page.goto(f"http://{server.address}/{view.lower()}?token={server.site.token}")
        return page

    page, requested, complaints = browser.new_page(), set(), []
    page.set_default_timeout(20_000)
    page.on("request", lambda request: requested.add(urlsplit(request.url).netloc))
    page.on("console", lambda message: complaints.append(message.text))
    yield start
    page.close()
    assert (requested - {""}, complaints) == ({server.address}, [])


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


@on_both_stores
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
    assert "waits for approval" in page.inner_text(".alarm")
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
    assert page.inner_text("ins") == "3 in all, where there were 2"
    (site.home / "shop.db").unlink()
    visit(page, "Wake")
    assert page.inner_text("ins.bad").startswith("UNKNOWN")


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
    assert page.inner_text("mark") == "The pump is loud above 2,000 rpm."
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
    assert "An idle kettle" in visit(page, "Archived")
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
    assert is_in_view(page, "#list li >> nth=2")
    page.get_by_text("Up to a day").press("Enter")
    page.get_by_label("Date").fill("2026-02-20")
    visit(page, "Jump", role="button")
    assert page.locator("#list li").count() == 20
    assert "1 to 50 of 60" in visit(page, "Memories")


def test_sessions_open_their_outline_and_transcript_and_another_project_can_be_chosen(site, opened, tmp_path):
    session = Session(tmp_path).user("Mend the sail.", gitBranch="rigging").agent("Looking.").agent("It is mended.")
    site.workspace.ingest(session.path, embed=False)
    (tmp_path / "other").mkdir()
    Site(tmp_path / "other" / "home").run("connect")
    page = opened("Sessions")
    assert all(words in page.inner_text("main") for words in ("2026-03-02", "rigging"))
    assert "Looking." not in visit(page, "Mend the sail.")
    assert "Looking." in visit(page, "Read the transcript")
    page.click("#projects summary")
    assert "No session is stored" in visit(page, str(tmp_path / "other" / "home"))
    assert "other/home" in page.inner_text("#projects summary")


@on_both_stores
def test_a_person_curates(site, opened):
    workspace = site.workspace
    workspace.remember("The bilge pump in cart.py is loud")
    workspace.hint("Look at the bilge pump in cart.py", "s")
    workspace.note("next", "Ring the bank")
    for key in ("refund:1", "refund:2"):
        site.run("once", key, "--", "false", status=1)
    page = opened("Memories", "--edit")
    details = visit(page, "Details")
    assert all(words in details for words in ("written by a person", "cart.py", "in the next wake"))
    assert "not on record" not in details
    visit(page, "Pin", role="button")
    page.get_by_label("Corrected text").fill("The bilge pump is quiet")
    visit(page, "Correct", role="button")
    assert [each.essence for each in workspace.memories(pinned=True).memories] == ["The bilge pump is quiet"]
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
    visit(page, "It did not happen", role="button")
    assert "nothing was changed" in visit(page, "Yes, release it", role="button")
    assert site.workspace.action("k").state == "running"


def press(page, name):
    return visit(page, name, role="button")


def correct(page, text):
    page.get_by_label("Corrected text").fill(text)
    return press(page, "Correct")


def paste(command):
    environment = os.environ | {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin"}
    subprocess.run(command, shell=True, cwd="/", env=environment, check=True, capture_output=True)


@on_both_stores
def test_edits_reach_the_agent_through_the_hooks_and_its_session_lists_what_it_was_given(site, opened, terminal):
    site.configure(recall={"model": "none"})
    site.workspace.remember("Format the code first")
    page = opened("Memories", "--edit")
    visit(page, "Details")
    press(page, "Pin")
    correct(page, "Run the formatter first")
    page.get_by_label("Cue").fill("git commit")
    press(page, "Set the cue")
    client = terminal()
    assert "Run the formatter first" in (woken := client.start())
    site.workspace.remember("round_duty rounds half up")
    site.workspace.remember("Never edit tariffs.py by hand")
    assert "half up" in client.fire("UserPromptSubmit", prompt="Why is round_duty off by one?")
    call = {"tool_name": "Bash", "tool_input": {"command": "git commit -m password=hunter2secret"}, "tool_use_id": "1"}
    assert "Run the formatter first" in client.fire("PreToolUse", **call)
    read = {"tool_name": "Read", "tool_input": {"file_path": f"{site.home}/tariffs.py"}, "tool_use_id": "2"}
    assert "by hand" in client.fire("PostToolUse", **read, tool_response={})
    client.turn("Mend the duty.", "It is mended.")
    given = site.json("show", client.session.id[:8], "--given")["given"]
    assert [each["moment"] for each in given] == ["start", "hint", "held", "cue"]
    assert (given[0]["text"], given[0]["bytes"]) == (woken, len(woken.encode()))
    visit(page, "Sessions")
    visit(page, "Mend the duty.")
    whys = ("new", "off by one?", "git commit", "tariffs.py")
    assert all(why in row for why, row in zip(whys, page.locator("#given > li").all_inner_texts(), strict=True))
    assert b"hunter2secret" not in site.stored_bytes()
    page.get_by_label("Select: round_duty").check()
    press(page, "Forget")
    assert "Mend the duty." in press(page, "Yes, forget it")
    assert b"half up" not in site.stored_bytes()
    assert "half up" not in client.start()


def test_many_are_forgotten_at_once_and_the_list_keeps_its_place(site, opened):
    for n in range(105):
        site.workspace.remember(f"Crate {n} left", trajectory="junk" if n else "cargo")
    page = opened("Memories", "--edit")
    assert "Select a memory" in press(page, "Forget")
    visit(page, "junk")
    visit(page, "Older")
    visit(page, "Select all")
    assert "Erase 50 memories" in press(page, "Forget")
    assert "Erased 50 memories" in press(page, "Yes, forget them")
    assert all(words in page.inner_text("main") for words in ("Not only junk", "51 to 54 of 54"))
    page.go_back()
    assert "erased already" in page.inner_text("main")
    assert site.workspace.memories().total == 55


def test_a_correction_keeps_history_and_line_and_a_refused_one_keeps_its_text(site, opened):
    said = "We decided that the log level is always read from SHOP_LOG_LEVEL, because the settings file is shared."
    site.configure(recall={"model": "none"})
    site.workspace.ingest(site.write("talk.jsonl", chat(said, "Ok.")))
    page = opened("Memories", "--edit")
    visit(page, "Details")
    assert "2,000 characters" in correct(page, long := "word " * 500)
    assert page.get_by_label("Corrected text").input_value() == long
    correct(page, new := said.replace("LOG_LEVEL", "VERBOSITY"))
    assert all(words in page.inner_text("#memory") for words in (new, "talk#line_1"))
    assert "SHOP_LOG_LEVEL" in page.inner_text("#history")
    assert "no new version" in correct(page, new)
    assert [each.essence for each in site.workspace.memories().memories] == [new]
    hinted = site.workspace.hint("Where is SHOP_VERBOSITY or SHOP_LOG_LEVEL read?")
    assert (len(hinted.memories), new in hinted.text.splitlines()[1]) == (1, True)
    press(page, "Share")
    assert new in (site.home / "AGENTS.md").read_text()


def test_a_pin_that_does_not_fit_says_so(site, opened):
    site.configure(budget={"bytes": 1000})
    long = site.workspace.remember("Mind the tide tables. " * 26)
    site.workspace.remember("Mara takes her tea black. " * 20, pin=True, importance=1)
    page = opened("Memories", "--edit")
    page.get_by_label("Select: Mind").check()
    assert "Wake has no room" in press(page, "Pin")
    stands, lacks = page.locator("#list li").all_inner_texts()
    assert ("in the next wake" in stands, "left out for room" in lacks) == (True, True)
    assert "no room" in site.run("pin", long.capsule_id).stdout
    assert "tide" not in site.wake()


def test_it_says_what_else_goes_with_a_memory(site, opened):
    site.workspace.remember("Answer in British English", everywhere=True, pin=True)
    site.workspace.note("decision", "Ship on Fridays")
    page = opened("Memories", "--edit")
    assert "all projects" in visit(page, "Pinned")
    assert "all your projects" in visit(page, "Details")
    visit(page, "Memories")
    visit(page, "Select all")
    asked = press(page, "Forget")
    assert all(words in asked for words in ("all your projects", "open note 1"))
    press(page, "Yes, forget them")
    assert (site.workspace.memories().total, site.workspace.notes()) == (0, [])


def test_a_memory_shows_its_family_its_branch_and_that_its_code_is_gone(site, opened, terminal):
    site.git("init", "--initial-branch=trunk")
    site.write("duty.py", "def round_duty(): ...")
    site.git("add", "duty.py")
    site.git("commit", "-m", "Start")
    site.workspace.remember("The customs total from round_duty always rounds half up")
    site.workspace.remember("The customs total from round_duty always rounds half down")
    (client := terminal()).turn("Look.", "Looked.")
    site.git("rm", "duty.py")
    site.git("commit", "-m", "Drop")
    client.turn("Drop it.", "Dropped.")
    page = opened("Memories")
    assert "its code is gone" in page.inner_text("#list")
    details = visit(page, "Details")
    assert all(words in details for words in ("trunk at", "round_duty is gone since"))
    assert "half up" in page.inner_text("#family")


def test_a_session_is_found_under_each_branch_and_day(site, opened, tmp_path):
    session = Session(tmp_path).user("Mend the sail.", gitBranch="fix/Rigging", timestamp="2026-02-09T10:00:00Z")
    session.user("Go on.", gitBranch="main")
    site.workspace.ingest(session.path, site.write("log.md", "Kept aboard.\n\n## 2025-06-01\n\nCalm."), embed=False)
    page = opened("Sessions")
    assert page.locator("main h2").all_inner_texts() == ["2026-03-02", "2026-02-09", "2025-06-01"]
    page.get_by_label("Branch").fill("rigg")
    page.get_by_label("Date").fill("2026-02-09")
    assert "Mend the sail." in press(page, "Show")
    assert page.locator("main h2").all_inner_texts() == ["2026-02-09"]


def test_closing_the_last_note_of_a_page_shows_the_page_before(site, opened):
    for n in range(51):
        site.workspace.note("observation", f"Buoy {n} drifts")
    page = opened("Notes", "--edit")
    visit(page, "Next")
    press(page, "Close")
    assert page.locator("article").count() == 50


def test_what_wake_refuses_is_a_problem(site, opened):
    page = opened("Status")
    for section in ({"source": "recrods"}, TICKETS | {"qeury": ""}, {"source": "sql", "database": "shop.db"}):
        site.configure({"title": "Broken"} | section)
        assert "No instance can start" in visit(page, "Status")
    (site.home / "capsule.toml").unlink()
    assert "No instance can start" in visit(page, "Agents")


def test_a_suspended_runner_is_a_problem_and_the_advice_starts_a_dead_one(site, opened, later):
    with site.start("run", "--every", "1h", "--loops", 2, "--", "sh", "-c", "echo >> 'r an'") as runner:
        try:
            wait_for(lambda: agents.find(site.workspace.context.db, "support").runner_due_at)
            runner.send_signal(signal.SIGSTOP)
            page = opened("Status")
            assert page.inner_text("h1") == "All is well"
            later(70)
            assert f"kill -CONT {runner.pid}" in visit(page, "Status")
        finally:
            runner.kill()
    assert "is dead" in visit(page, "Status")
    paste(page.inner_text("code").replace("--loops=2", "--loops=1"))
    assert (site.home / "r an").read_text() == "\n\n"
    assert "All is well" in visit(page, "Status")


def test_a_file_that_waits_is_a_problem_until_the_pasted_command_approves_it(opened, tmp_path):
    (project := tmp_path / "cloned").mkdir()
    find_paths(start=project, seeker=Seeker.CLIENT)
    (project / "capsule.toml").write_text('[agent]\nname = "pilot"\n')
    page = opened("Status", folder=project)
    assert "waits for approval" in page.inner_text(".alarm")
    paste(page.inner_text(".alarm code"))
    page.reload()
    assert (page.inner_text("h1"), "pilot" in page.inner_text("header")) == ("All is well", True)


def test_wake_is_what_the_runner_gives_and_a_loop_is_no_change(site, opened):
    who = {"title": "Who", "role": "identity", "text": "Loop {loop}, at {now}."}
    site.database("shop.db", "CREATE TABLE tickets (id); INSERT INTO tickets VALUES ('first')")
    site.configure(who, TICKETS | {"limit": 5}, {"title": "Probe", "source": "command", "command": "echo $((6*7000))"})
    site.workspace.note("next", "Ring the bank")
    assert "42000" in site.run("run", "--loops", 2, "cat").stdout
    page = opened("Wake")
    assert "42000" in page.inner_text("#text")
    assert "Nothing has changed" in page.inner_text("#changes")
    site.database("shop.db", "INSERT INTO tickets VALUES ('default')")
    visit(page, "Wake")
    assert (page.locator("ins").all_inner_texts(), page.locator(".bad").count()) == (["id=default"], 0)


def test_failing_services_are_red_and_become_problems(site, opened, monkeypatch):
    monkeypatch.setenv("MAIL_PASSWORD", "dummy")
    site.wake()
    port, mail = free_port(), {"host": "127.0.0.1", "user": "shop", "password_env": "MAIL_PASSWORD"}
    site.configure(
        {"title": "Site", "source": "http", "url": f"http://127.0.0.1:{port}/"},
        {"title": "Mail", "source": "imap", "port": port, **mail},
        {"title": "Bridge", "source": "port", "port": port},
    )
    page = opened("Wake")
    states = [re.match("[A-Z]+", each)[0] for each in page.locator("ins.bad").all_inner_texts()]
    assert states == ["DOWN", "UNKNOWN", "DOWN"]
    for _ in range(3):
        site.wake()
    assert "'Mail' keeps failing" in visit(page, "Status")


def test_a_fleets_runners_on_postgres(postgres, opened, tmp_path):
    one, other = (Site(tmp_path / name, postgres, tmp_path.name) for name in ("one", "other"))
    other.run("--agent", "billing", "run", "--loops", 3, "false", status=1)
    with one.start("run", "--", "true", stderr=subprocess.DEVNULL) as runner:
        wait_for(lambda: other.workspace.status().agents[0].last_good)
        page = opened("Agents", folder=other.home)
        runner.terminate()
    assert page.locator("h2 .tag").all_inner_texts() == ["waiting", "failing"]
    assert f"process {runner.pid}" in page.inner_text("#agent-1")
    assert "1 problem" in visit(page, "Status")


def test_a_query_that_misses_the_open_rows_is_replaced_for_the_same_agents(site, opened):
    rows = ", ".join(f"({4400 + n}, 'open')" for n in range(80))
    site.database("shop.db", f"CREATE TABLE tickets (id, status); INSERT INTO tickets VALUES {rows}")
    site.configure(TICKETS | {"query": "SELECT * FROM tickets WHERE status = 'Open'", "agents": ["support"]})
    page = opened("Shadow")
    assert "leaves out 80 open rows" in page.inner_text("#item-1")
    [section] = tomllib.loads(page.inner_text("#item-1 .command"))["section"]
    assert section["agents"] == ["support"]
    site.configure(section)
    assert "Every place is watched" in visit(page, "Shadow")


def test_a_session_shows_its_start_before_its_first_turn_has_ended(site, opened):
    site.workspace.conversation("fresh").start()
    page = opened("Status")
    page.goto(page.url.replace("/status?", "/session?id=fresh&"))
    assert "Start" in page.inner_text("#given")
    assert "No turn of it is stored yet" in page.inner_text("main")
