import json

from helpers import chat, on_both_stores, part

from capsulekit.mcp.tools import Tools
from capsulekit.system.commits import Git

SETTLED = (
    ("How long do we keep the nightly backups of the logbook database?", "A week is usual. Shall I prune the rest?"),
    ("No. Keep fourteen nightly backups, and prune the oldest first.", "The logbook now keeps fourteen."),
)
AMENDED = ("About the nightly backups of the logbook database: keep twenty, and prune the rest.", "It keeps twenty.")
OTHER = "Paint the hull with two coats of primer", "The first coat is on; the second waits for dry weather."
REQUEST = "The nightly backups of the logbook filled the disk, so prune them"


def hinted(window, prompt):
    reply = json.loads(window.fire("UserPromptSubmit", prompt=prompt))
    return reply["hookSpecificOutput"]["additionalContext"] if reply else ""


def talked(window, *turns):
    for turn in turns:
        window.turn(*turn)
    return window


def opened(window):
    window.start()
    return window


@on_both_stores
def test_what_only_hooks_stored_comes_in_order_and_once_in_a_context(terminal):
    talked(terminal(), *SETTLED)
    talked(terminal(), OTHER)
    window = opened(terminal())
    assert hinted(window, "Order a new anchor light") == ""
    text = hinted(window, REQUEST)
    places = [text.index(said) for turn in SETTLED for said in turn]
    assert places == sorted(places)
    assert "On 2026-03-02" in text
    assert OTHER[0] not in text
    assert hinted(window, REQUEST) == ""
    window.start("compact")
    assert hinted(window, REQUEST) == text


def test_a_session_gets_no_account_of_itself(terminal):
    assert hinted(talked(terminal(), *SETTLED), REQUEST) == ""


def test_an_amendment_follows_what_it_amends(site):
    later, first = chat(*AMENDED, day="2026-04-01"), chat(*SETTLED[0], *SETTLED[1], day="2026-03-01")
    site.workspace.ingest(site.write("later.jsonl", later), site.write("first.jsonl", first), embed=False)
    text = site.workspace.hint(REQUEST).text.partition("how this came out")[2]
    assert text.index("On 2026-03-01") < text.index("fourteen") < text.index("On 2026-04-01") < text.index("twenty")


def test_a_change_made_in_passing_follows_too_but_not_an_earlier_mention(site):
    days = {
        "2026-02-01": ("Whose job are backups, anyway? And where is the bosun's chair?", "It is in the aft locker."),
        "2026-03-01": (*SETTLED[0], *SETTLED[1]),
        "2026-04-01": ("The insurer wants ninety backups. Now, which varnish suits a teak rail?", "Use spar varnish."),
    }
    files = [site.write(f"{day}.jsonl", chat(*said, day=day)) for day, said in days.items()]
    site.workspace.ingest(*files, embed=False)
    text = site.workspace.hint(REQUEST).text.partition("how this came out")[2]
    assert text.index("fourteen") < text.index("ninety")
    assert "bosun" not in text


def test_a_long_conversation_stays_within_the_limit_and_is_not_heard_again(site):
    asides = (f"Aside {number} is on the café’s tides. " * 40 for number in range(14))
    site.workspace.ingest(site.write("long.jsonl", chat(*SETTLED[0], *SETTLED[1], *asides)), embed=False)
    text = site.workspace.hint(REQUEST).text
    assert 3000 < len(text.encode()) <= 4000
    assert SETTLED[1][0] in text
    site.workspace.ingest(site.write("echo.jsonl", chat(f"{text}Splice the halyard")), embed=False)
    assert "Splice the halyard" in site.said("user")


def test_a_bare_first_prompt_gets_the_rest_of_the_thread(terminal):
    terminal().turn(*OTHER, edits=["hull.md"])
    window, other = opened(terminal()), opened(terminal())
    assert "Files changed: hull.md" in hinted(window, "continue")
    assert hinted(window, "continue") == ""
    assert hinted(other, "Order a new anchor light") + hinted(other, "continue") == ""


@on_both_stores
def test_a_corrected_turn_has_its_correction_beside_it_in_a_handoff_and_is_left_out_of_a_hint(site, terminal):
    window = talked(terminal(), SETTLED[0], (SETTLED[1][0], "Done.\nRemember (decision): Fourteen backups are kept."))
    (old,) = site.workspace.memories().memories
    between = site.workspace.remember("Sixteen are kept.", replaces=old.capsule_id)
    new = site.workspace.remember("Twenty are kept.", replaces=between.capsule_id)
    for text in (window.start("resume"), terminal().start()):
        lines = {said: next(each for each in text.splitlines() if said in each) for said, _ in SETTLED}
        assert ["Twenty are kept." in line for line in lines.values()] == [False, True]
    account = site.workspace.hint(REQUEST).text
    assert [said in account for said, _ in SETTLED] == [True, False]
    assert " more in " in account
    site.workspace.forget(new.capsule_id)
    assert "Twenty" not in window.start("resume")


def test_recall_over_mcp_gives_the_account(site, terminal):
    talked(terminal(), *SETTLED)
    tools = Tools(site.workspace)
    assert all(said in tools.recall("nightly backups", whole=True) for turn in SETTLED for said in turn)
    assert "Nothing found" in tools.recall("nightly backups", until="2026-01-01", whole=True)


def test_a_start_asks_git_only_after_a_change(site, terminal, monkeypatch):
    site.git("init", "-b", "main")
    site.write("hull.md", "primed")
    window = terminal()
    window.turn(*OTHER, edits=["hull.md"])
    with monkeypatch.context() as patch:
        patch.delattr(Git, "_run")
        assert "not committed: hull.md" in part(window.start("resume"), "Where the work stood")
    site.git("add", "hull.md")
    site.git("commit", "-m", "Prime")
    assert "committed as" in part(window.start("resume"), "Where the work stood")
