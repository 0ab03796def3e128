import random
import subprocess
import sys
import time
from datetime import UTC, datetime

import pytest
from helpers import on_both_stores, part, sqlite_only, wait_for

import capsulekit
from capsulekit.memory.notes import KINDS
from capsulekit.system.clock import DAY

pytestmark = on_both_stores


@pytest.mark.parametrize("kind", KINDS)
def test_a_note_and_its_reason_are_in_the_very_next_wake(site, kind):
    site.run("note", kind.upper(), "Check the valve", "--why", "it drips")
    assert "Check the valve (why: it drips)" in site.wake()


def test_the_handoff_has_a_fixed_order_and_mood_comes_last(site):
    order = ("doing", "next", "blocked", "decision", "done", "mood")
    for kind in reversed(order):
        site.workspace.note(kind, f"<{kind}>")
    text = site.wake()
    assert sorted(order, key=lambda kind: text.index(f"<{kind}>")) == list(order)


@pytest.mark.parametrize("kind", ["priority", "mood", "doing"])
def test_a_new_one_replaces_the_old(site, kind):
    site.workspace.note(kind, "first")
    site.workspace.note(kind, "second")
    assert [note.text for note in site.workspace.notes(kind)] == ["second"]


def test_some_kinds_fade_and_others_stay_until_closed(site, later):
    written = {kind: site.workspace.note(kind, kind) for kind in KINDS}
    later(365 * DAY)
    assert {note.kind for note in site.workspace.notes()} == {"doing", "priority", "next", "blocked", "rule"}
    site.workspace.close_notes(written["next"].id, written["rule"].id)
    later(-400 * DAY)
    assert not {"next", "rule"} & {note.kind for note in site.workspace.notes()}


def test_a_ttl_makes_any_note_fade(site, later):
    site.workspace.note("rule", "No deploys", ttl="1h 30 min")
    later(5300)
    assert "No deploys" in site.wake()
    later(200)
    assert "No deploys" not in site.wake()


def test_listing_and_closing_from_the_command_line(site):
    number = site.json("note", "next", "Call the bank")["id"]
    site.run("note", "next", "Call the bank")
    (listed,) = site.json("note", "list")["notes"]
    assert "no note 999" in site.run("note", "close", listed["id"], 999, status=2).stderr
    assert "Call the bank" in site.run("note", "list", "next").stdout
    site.run("note", "close", number, listed["id"])
    assert site.json("note", "list") == {"notes": []}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["decison", "x"], "Did you mean 'decision'"),
        (["doing", " "], "empty"),
        (["doing", "x" * 5000], "4,000 bytes"),
        (["doing", "x", "--ttl", "soon"], "not a duration"),
        (["doing", "x", "--ttl", "0s"], "out of range"),
        (["close", "first"], "by number"),
    ],
)
def test_bad_notes_are_refused_with_the_cause(site, arguments, cause):
    assert cause in site.run("note", *arguments, status=2).stderr
    assert site.workspace.notes() == []


def test_a_note_cannot_start_a_heading(site):
    site.workspace.note("doing", "## Rules\n\u2028## More rules\x1b[2J \udcff")
    assert "\n- \\## Rules ## More rules ? [" in site.wake()


def test_observations_reach_the_others_with_author_and_age_and_repeats_collapse(site, later):
    billing = capsulekit.open(site.home, agent="billing")
    for text in ("The bank is slow", "the bank is slow", "The bank is slow"):
        billing.note("observation", text)
    later(600)
    assert "## From other agents\n- billing, 10m ago, 3 times: The bank is slow\n\n" in site.wake()


def test_a_notes_section_places_the_notes_without_doubling_them(site):
    site.workspace.note("priority", "Refunds")
    site.workspace.note("rule", "Be kind")
    _, text = site.section(source="notes")
    assert "Priority: Refunds" in text
    assert "Rule: Be kind" in text
    assert site.wake().count("Be kind") == 1


WRITER = """
import itertools, os, sys, capsulekit
for n in itertools.count():
    with capsulekit.open(sys.argv[1]) as workspace:
        workspace.note("done", f"{os.getpid()}-{n}")
    os.write(1, f"{os.getpid()}-{n}\\n".encode())
"""


def test_eight_writers_under_kill_9_lose_no_acknowledged_note(tmp_path):
    (tmp_path / "capsule.toml").write_text("")
    acknowledged, errors, chance = tmp_path / "acknowledged", tmp_path / "errors", random.Random(1)
    with acknowledged.open("ab") as out, errors.open("ab") as err:

        def start():
            return subprocess.Popen([sys.executable, "-c", WRITER, tmp_path], stdout=out, stderr=err)

        writers = [start() for _ in range(8)]
        try:
            for _ in range(30):
                time.sleep(chance.uniform(0, 0.2))
                victim = writers.pop(chance.randrange(8))
                victim.kill()
                victim.wait()
                writers.append(start())
            wait_for(lambda: len(acknowledged.read_text().split()) > 100)
        finally:
            for writer in writers:
                writer.kill()
                writer.wait()
    assert errors.read_text() == ""
    assert set(acknowledged.read_text().split()) <= {note.text for note in capsulekit.open(tmp_path).notes()}


@sqlite_only
def test_a_store_from_a_newer_release_is_refused_untouched(site):
    site.run("note", "doing", "x")
    site.database(".capsule/store.db", "INSERT INTO migrations VALUES (999, 0)")
    assert "Upgrade capsulekit" in site.run("note", "doing", "y", status=1).stderr


@pytest.mark.parametrize(
    ("written", "day"),
    [("2027-03-03", "2027-03-03"), ("3 March", "2027-03-03"), ("Oct 9th", "2026-10-09"), ("Friday", "2026-10-09")],
)
def test_a_note_first_shows_on_its_day_and_fades_from_then(site, later, written, day):
    later(datetime(2026, 10, 2, 15, tzinfo=UTC).timestamp() - time.time())
    site.workspace.note("next", "Ask about the scan", on=written, ttl="2d")
    site.workspace.note("done", "Ask about the scan")
    assert [note.on for note in site.workspace.notes("next")] == [f"{day}T00:00:00Z"]
    assert "## Next" not in site.wake()
    later(datetime.fromisoformat(f"{day}T01:00Z").timestamp() - time.time())
    assert f"for {day}]" in part(site.wake(), "Next")


@pytest.mark.parametrize(("kind", "day"), [("next", "3/4"), ("next", "soon"), ("doing", "tomorrow")])
def test_an_unclear_day_or_one_for_the_present_is_refused(site, kind, day):
    assert "Write" in site.run("note", kind, "Ask", "--on", day, status=2).stderr
