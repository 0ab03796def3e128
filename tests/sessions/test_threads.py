import re

import pytest
from helpers import Session, on_both_stores, part, sqlite_only

import capsulekit
from capsulekit.errors import BadInput

pytestmark = on_both_stores

HULL = "Paint the hull with two coats of primer", "The first coat is on; the second waits for dry weather."
SAIL = "Mend the torn mainsail along its seam", "The patch is cut to size, and the stitching is left."
EARLIER_WORK = "Go on with it only if the user's request concerns it."


@pytest.fixture
def repository(site):
    site.git("init", "-b", "main")
    site.git("add", "capsule.toml")
    site.git("commit", "-m", "Start")
    return site


def worked(terminal, request, reply):
    terminal.turn(request, reply, edits=[f"{request.split()[2]}.md"])
    return terminal


def threads_in(text):
    """The threads that a new session is told of, the likeliest first."""
    own, _, others = text.partition("## Handoff")[2].partition("## Other threads")
    return [own] * ("\nSession " in own) + re.findall(r"(?m)^- Session .*", others)


def test_a_new_session_gets_its_branch_first_and_each_thread_in_brief(repository, terminal):
    worked(terminal(), *HULL)
    repository.git("checkout", "-b", "rigging")
    worked(terminal(), *SAIL)
    repository.git("checkout", "main")
    text = terminal().start()
    assert (HULL[0] in part(text, "Last request"), HULL[1] in part(text, "The agent's last words")) == (True, True)
    assert EARLIER_WORK in text
    (sail,) = [line for line in text.splitlines() if SAIL[0] in line]
    assert "on rigging" in sail
    whole = repository.run("handoff", "--session", sail.split()[2]).stdout
    assert SAIL[1] in part(whole, "The agent's last words")
    assert HULL[0] in part(whole, "Other threads")


def test_a_new_session_hears_what_was_done_outside_and_what_a_bare_request_went_on_from(terminal):
    first = worked(terminal(), *HULL)
    first.session.tool("mcp__yard__book_crane", "ok", slot="K-88")
    first.session.agent(HULL[1])
    first.turn("go on", "On it.")
    text = terminal().start()
    assert (HULL[1] in part(text, "Last request"), "K-88" in part(text, "Already done outside")) == (True, True)


def test_a_new_session_gets_little_however_much_was_said(terminal):
    for request, reply in (HULL, SAIL, ("Splice a new anchor rope before we leave harbour", "The eye is tucked.")):
        worked(terminal(), f"{request}. " * 200, f"{reply} " * 200)
    text = terminal().start().partition("## Handoff")[2]
    assert len(text.encode()) < 1800
    assert "(1 more: `capsule sessions`)" in text


def test_a_branch_without_work_gets_no_other_branchs_handoff(repository, terminal):
    worked(terminal(), *HULL)
    repository.git("checkout", "-b", "rigging")
    text = repository.wake()
    assert "## Last request" not in text
    assert HULL[0] in part(text, "Other threads")


@sqlite_only
def test_each_worktree_has_its_thread_and_a_branch_takes_its_own_along(repository, terminal, tmp_path):
    linked = tmp_path / "linked"
    repository.git("worktree", "add", "-b", "rigging", str(linked))
    worked(terminal(linked), *SAIL)
    worked(terminal(), *HULL)
    assert SAIL[0] in threads_in(terminal(linked).start())[0]
    assert HULL[0] in threads_in(terminal().start())[0]
    repository.git("worktree", "remove", "--force", str(linked))
    repository.git("checkout", "rigging")
    assert SAIL[0] in threads_in(terminal().start())[0]


@pytest.mark.parametrize("source", ["resume", "compact"])
def test_a_terminal_gets_its_own_work_back_though_another_worked_later(repository, terminal, source):
    first = worked(terminal(), *HULL)
    worked(terminal(), *SAIL)
    text = first.start(source)
    assert HULL[0] in part(text, "Last request")
    assert SAIL[1] not in text
    assert EARLIER_WORK not in text


def test_clearing_twice_keeps_the_work(terminal):
    first = worked(terminal(), *HULL)
    worked(terminal(), *SAIL)
    first.start("clear")
    assert HULL[0] in threads_in(first.start("clear"))[0]


@pytest.mark.parametrize("word", ["continue", "Please carry on.", "mach weiter", "继续"])
def test_continuing_hands_on_the_goal_and_the_open_work_through_many_sessions(site, terminal, word):
    first = terminal()
    first.start()
    first.session.tool("TodoWrite", todos=[{"content": "Sand the keel", "status": "pending"}])
    worked(first, *HULL)
    for _ in range(3):
        terminal().turn(word, "Looking.")
    text = site.wake()
    assert HULL[0] in part(text, "Last request")
    assert "To do: Sand the keel" in part(text, "Where the work stood")
    assert "## Other threads" not in text
    assert {each.title for each in site.workspace.sessions().sessions} == {HULL[0]}


def test_another_request_begins_another_thread(terminal):
    worked(terminal(), *HULL)
    worked(terminal(), *SAIL)
    sail, hull = threads_in(terminal().start())
    assert HULL[0] in hull
    assert HULL[0] not in sail


def test_a_scripted_one_liner_displaces_nothing_and_scripted_work_does(terminal):
    worked(terminal(), *HULL)
    terminal().turn("Name a colour", "Blue.", promptSource="sdk")
    text = terminal().start()
    assert HULL[0] in threads_in(text)[0]
    assert "colour" not in text
    terminal().turn(*SAIL, edits=["sail.md"], promptSource="sdk")
    assert SAIL[0] in threads_in(terminal().start())[0]


@sqlite_only
def test_a_loops_instance_is_told_to_go_on(site, terminal):
    worked(terminal(), *HULL)
    site.run("run", "--loops", "1", "--", "sh", "-c", "cat > prompt")
    prompt = (site.home / "prompt").read_text()
    assert HULL[0] in prompt
    assert "Go on with this work from where it stops." in prompt


def test_steps_belong_to_the_thread_that_noted_them(repository, terminal):
    site = repository
    hull = worked(terminal(), *HULL)
    site.git("checkout", "-b", "rigging")
    sail = worked(terminal(), *SAIL)
    site.workspace.note("doing", "Stirring the primer", session=hull.session.id)
    site.workspace.note("doing", "Threading the needle", session=sail.session.id)
    site.workspace.note("next", "Lock the shed")
    text = sail.start("resume")
    assert "Threading" in part(text, "Doing")
    assert "Lock the shed" in part(text, "Next")
    assert "doing, on branch main: Stirring the primer" in part(text, "Notes of other threads")
    site.workspace.note("done", "stirring the primer.", session=hull.session.id)
    assert [note.text for note in site.workspace.notes("doing")] == ["Threading the needle"]


@sqlite_only
def test_a_note_from_a_clients_shell_knows_its_session(site, monkeypatch):
    monkeypatch.setenv("CODEX_SESSION_ID", "abc")
    assert site.json("note", "next", "Oil the winch")["session"] == "abc"


def test_sessions_are_listed_by_branch_file_and_day(repository, terminal):
    site = repository
    hull = worked(terminal(), *HULL).session.id
    site.git("checkout", "-b", "rigging")
    sail = worked(terminal(), *SAIL).session.id

    def listed(**filters):
        return [each.session for each in site.workspace.sessions(**filters).sessions]

    assert set(listed()) == set(listed(since="2026-03-02", until="2026-03-02")) == {hull, sail}
    assert listed(branch="main") == listed(file="hull.md") == listed(file=site.home / "hull.md") == [hull]
    assert listed(file="ull.md") == listed(until="2026-03-01") == []
    (found,) = site.json("sessions", "--branch", "rigging")["sessions"]
    assert found.items() >= {"title": SAIL[0], "client": "claude-code", "started": "2026-03-02T10:00:00Z"}.items()
    assert "1 earlier session more" in site.run("sessions", "--limit", "1").stdout
    with pytest.raises(BadInput, match="Swap"):
        listed(since="2026-04-01", until="2026-03-01")


def test_a_sessions_outline_has_requests_outcomes_and_commits(site, tmp_path):
    session = Session(tmp_path).user(HULL[0]).agent("Let me look.").tool("Read", "text", file_path="hull.md")
    session.tool("Bash", "[main 1a2b3c4] Prime the hull", command="git commit -am x").agent(HULL[1]).user(SAIL[0])
    site.workspace.handoff(session.path)
    lines = site.workspace.show(session.id[:8]).lines
    assert [line.text for line in lines] == [HULL[0], "commit 1a2b3c4: Prime the hull", HULL[1], SAIL[0]]
    assert all(site.cited(line.transcript_ref) for line in lines)


def test_forgetting_a_session_takes_it_out_of_those_that_continued_it(site, terminal):
    first = worked(terminal(), *HULL).session
    terminal().turn("continue", "The brushes are clean and ready for the morning, and the ladder stands by the stern.")
    site.workspace.forget(first.id)
    text = site.wake()
    assert "brushes" in text
    assert "primer" not in text
    assert b"primer" not in site.stored_bytes()


def test_threads_survive_export_and_import(repository, terminal, tmp_path):
    worked(terminal(), *HULL)
    second = terminal()
    second.turn("continue", "Looking.")
    repository.workspace.note("next", "Buy primer", session=second.session.id)
    (tmp_path / "copy").mkdir()
    with capsulekit.init(tmp_path / "copy", agent="support") as copy:
        copy.import_(repository.write("all.jsonl", "".join(repository.workspace.export())), embed=False)
        assert copy.sessions() == repository.workspace.sessions()
        assert copy.notes()[0].session == second.session.id
        assert HULL[0] in part(copy.wake().text, "Last request")


def test_the_start_of_an_id_picks_a_session(site):
    first, second = Session(site.home).user("Mend the sail.").agent("Sewn."), Session(site.home).user("Paint the hull.")
    for session in (first, second):
        site.workspace.handoff(session.path)
    assert "Mend the sail." in part(site.run("handoff", "--session", first.path.stem[:8]).stdout, "Last request")


def test_git_says_what_became_of_the_work_and_the_work_follows_its_commit(repository, terminal):
    site = repository
    site.write("hull.md", "primed")
    worked(terminal(), *HULL)

    def state():
        return part(site.wake(), "Where the work stood")

    assert "not committed: hull.md" in state()
    site.git("checkout", "-b", "paint")
    site.git("add", "hull.md")
    site.git("commit", "-m", "Prime")
    assert re.search("committed as [0-9a-f]{7}, which is on paint and not on main", state())
    site.git("checkout", "main")
    site.git("merge", "paint")
    assert re.search("committed as [0-9a-f]{7} on main, and also in paint", state())


def test_a_short_request_continues_a_thread_if_the_same_files_are_worked_on(terminal):
    worked(terminal(), *HULL)
    terminal().turn("Pick up where you left off earlier", "Done.", edits=["hull.md"])
    (thread,) = threads_in(terminal().start())
    assert HULL[0] in thread


def test_two_words_begin_a_thread_if_the_reply_is_of_another_matter(terminal):
    worked(terminal(), *HULL)
    terminal().turn("Tide times", "High water is at noon today, and the harbour dries out towards six in the evening.")
    assert HULL[0] in threads_in(terminal().start())[1]


def test_a_session_is_listed_under_each_branch_that_it_worked_on(site, tmp_path):
    session = Session(tmp_path).user(HULL[0], gitBranch="paint").agent(HULL[1]).user(SAIL[0], gitBranch="rigging")
    site.workspace.ingest(session.path, embed=False)
    found = {name: site.workspace.sessions(branch=name).total for name in ("paint", "rigging", "Pain", "hull")}
    assert found == {"paint": 1, "rigging": 1, "Pain": 1, "hull": 0}
