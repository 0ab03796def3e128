import json
import os
import shlex
import sqlite3
import subprocess
import sys
import tempfile
import tomllib
from contextlib import closing
from pathlib import Path

import blind_spots
import pytest
from helpers import ROOT, Session, Site, chat, on_both_stores
from hypothesis import given, settings
from hypothesis import strategies as st

from capsulekit import BadInput
from capsulekit.store import wakes

pytestmark = on_both_stores

TICKETS = """
CREATE TABLE tickets (id INTEGER PRIMARY KEY, email TEXT UNIQUE, subject TEXT, answered INTEGER);
INSERT INTO tickets VALUES (4471, 'a@example.com', 'Lost parcel', 1), (4472, 'b@example.com', 'Cracked lid', 0),
    (4473, 'c@example.com', 'New address', 0);
"""
FACT = "ticket 4471 was already answered"


def reading(query, **more):
    return {"title": "Tickets", "source": "sql", "database": "shop.db", "query": query, **more}


def item(site, location, **options):
    return next(each for each in site.workspace.shadow(**options).items if each.location == location)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and ".capsule" not in path.parts}


@pytest.fixture
def shop(site):
    site.database("shop.db", TICKETS)
    return site


def test_the_example_finds_closes_and_guards_the_blind_spot():
    output = subprocess.check_output([sys.executable, ROOT / "examples/blind_spot/replay.py"], text=True)
    _, _, first_wake, shadow, trace, wake, passed, failed = output.split("\n$ capsule ")
    assert "4471" not in first_wake
    assert "1. shop.db:requests" in shadow
    assert "Cause: never_read" in trace
    assert "row=closed, id=4471" in wake
    assert "row=open, id=4472" in wake
    assert "Not watched" not in wake
    assert "No findings" in passed
    assert "has reopened" in failed


@pytest.mark.parametrize("number", range(len(blind_spots.SCHEMAS)))
def test_planted_blind_spots_of_each_kind_and_each_cause(tmp_path, number):
    schema, plant = blind_spots.SCHEMAS[number], blind_spots.KINDS[number % len(blind_spots.KINDS)]
    tally = blind_spots.try_planted(tmp_path, schema, plant, 30)
    assert [name for name, count in tally.items() if not count] == ["covered, yet called blind"]
    drilled = blind_spots.capsulekit.open(tmp_path).shadow(drill=True).items
    assert sum(each.automated == "seen" for each in drilled) == 2
    named = blind_spots.staged_causes(tmp_path, schema)
    assert list(named) == list(named.values())


def test_with_no_set_up_it_changes_no_byte(site, tmp_path):
    folder = tmp_path / "bare"
    folder.mkdir()
    with closing(sqlite3.connect(folder / "shop.db")) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; {TICKETS}")
    before = snapshot(folder)
    found = json.loads(site.run("shadow", "--json", cwd=folder).stdout)["items"][0]
    assert list(found)[:5] == ["location", "automated", "deliberate", "why", "fix"]
    assert (found["location"], found["automated"], found["deliberate"]) == ("shop.db:tickets", "blind", "blind")
    assert tomllib.loads(found["fix"])["section"][0]["database"] == "shop.db"
    site.run("shadow", "--fail-at", 0.5, cwd=folder, status=1)
    assert snapshot(folder) == before
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize(
    ("section", "tables", "sight"),
    [
        (reading("SELECT id FROM tickets WHERE NOT answered"), {}, "seen"),
        (reading("SELECT * FROM tickets WHERE id > 9000"), {}, "partial"),
        (reading("SELECT * FROM waiting"), {}, "seen"),
        (
            {"title": "T", "source": "command", "command": "touch ran; sqlite3 shop.db 'SELECT * FROM tickets'"},
            {},
            "seen",
        ),
        (reading("SELECT * FROM tickets", limit=2), {}, "partial"),
        (reading("SELECT * FROM tickets WHERE answered"), {}, "partial"),
        (reading("SELECT count(*) FROM tickets"), {}, "partial"),
        (reading("SELECT renamed FROM tickets"), {}, "blind"),
        (reading("SELECT 'tickets'"), {}, "blind"),
        (reading("SELECT * FROM tickets"), {"budget": {"lines": 3}}, "blind"),
        (reading("SELECT * FROM tickets"), {"boot": {"order": ["handoff"]}}, "blind"),
    ],
)
def test_coverage_is_judged_on_what_wake_delivers(shop, section, tables, sight):
    shop.database("shop.db", "CREATE VIEW waiting AS SELECT * FROM tickets WHERE NOT answered")
    shop.configure(section, **tables)
    assert item(shop, "shop.db:tickets").automated == sight
    assert not (shop.home / "ran").exists()


def test_the_handoff_counts_and_a_copying_one_is_warned_of(shop):
    shop.workspace.note("next", "Answer 4472")
    assert item(shop, "shop.db:tickets").deliberate == "partial"
    shop.workspace.note("next", "Cracked lid 4472, new address 4473")
    assert item(shop, "shop.db:tickets").deliberate == "seen"
    shop.configure(reading("SELECT * FROM tickets"))
    shadow = shop.workspace.shadow()
    assert "merely copies" in shadow.warnings[0]
    assert "tickets.subject" in shadow.opinions[0].reads


def test_wake_carries_the_edge_until_it_is_accepted(shop):
    assert "Not watched" not in shop.wake()
    shop.run("run", "--loops", 1, "true")
    assert "- shop.db:tickets: 2 open rows" in shop.wake()
    shop.run("shadow", "--accept", "shop.db:tickets", status=2)
    shop.run("shadow", "--accept", "shop.db:tickets", "--why", "Another team's")
    assert "Not watched" not in shop.wake()
    assert item(shop, "shop.db:tickets").accepted == "Another team's"
    shop.run("shadow", "--fail-at", 0.5)


def test_git_notes_and_unrecorded_actions(site, tmp_path):
    site.git("init", "--initial-branch=main")
    site.git("remote", "add", "origin", str(tmp_path))
    site.write("code.py", "1")
    site.git("add", ".")
    site.git("commit", "-m", "Start")
    site.git("branch", "side")
    site.write("code.py", "2")
    site.git("stash")
    site.write("new.py", "3")
    site.configure({"title": "Repository", "source": "git"})
    site.workspace.note("priority", "Ship")
    site.workspace.done("reply:4471")
    session = (
        Session(tmp_path).user("Go").tool("mcp__mail__send", "ok", to=4471).tool("mcp__bank__refund", "ok", order=88)
    )
    site.workspace.handoff(session.path)
    assert {each.location: each.automated for each in site.workspace.shadow().items} == {
        "git:uncommitted work": "seen",
        "git:stashes": "blind",
        "git:unpushed branches": "blind",
        "notes:priority without a reason": "blind",
        "transcripts:mcp__bank__refund": "blind",
    }


def test_the_guard_that_is_offered_for_a_command_stops_its_repeat(site, tmp_path):
    site.workspace.handoff(Session(tmp_path).user("Go").tool("Bash", "ok", command="./ship.sh staging").path)
    (item,) = site.workspace.shadow().items
    site.write("capsule.toml", (site.home / "capsule.toml").read_text() + item.fix)
    call = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": "./ship.sh staging"}}
    calls = (json.dumps(call | {"cwd": str(site.home), "tool_use_id": each}) for each in "ab")
    assert ["deny" in site.run("hook", "claude-code", input=each).stdout for each in calls] == [False, True]


def test_what_cannot_be_surveyed_is_named_and_the_rest_goes_on(shop):
    shop.write("secret.db", os.urandom(4096))
    shop.write("torn.db", (shop.home / "shop.db").read_bytes()[:100] + b"\xff" * 4000)
    shop.write("broken.json", "{oops")
    (shop.home / "loop").symlink_to("loop")
    shop.database("locked.db", TICKETS)
    odd = 'CREATE TABLE "a ""b""; --\n## x" ("select" TEXT, password TEXT, status TEXT);'
    shop.database("odd.db", odd + "INSERT INTO \"a \"\"b\"\"; --\n## x\" VALUES ('Row 5150', 'hunter2222', 'open')")
    with closing(sqlite3.connect(shop.home / "locked.db")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        shadow = shop.json("shadow")
    assert {each["location"] for each in shadow["not_surveyed"]} == {
        "secret.db",
        "torn.db",
        "broken.json",
        "loop",
        "locked.db",
    }
    traced = shop.run("trace", "row 5150", "--fix").stdout
    assert "Row 5150" in shop.wake()
    assert "hunter2222" not in traced + shop.wake()
    assert "\n## x" not in shop.wake()


def test_a_postgres_database_is_surveyed_traced_and_fixed(site, postgres):
    import psycopg

    with psycopg.connect(postgres) as server:
        server.execute("DROP SCHEMA IF EXISTS desk CASCADE; CREATE SCHEMA desk; SET search_path = desk;" + TICKETS)
    site.configure(shadow={"places": [postgres]})
    location = f"{postgres}:desk.tickets"
    assert item(site, location).automated == "blind"
    assert site.workspace.trace(FACT, fix=True).cause == "never_read"
    assert "id=4471" in site.wake()
    assert item(site, location).automated == "seen"


def test_a_script_is_run_and_observed(shop):
    shop.database("shop.db", "CREATE TABLE refunds (id, paid); INSERT INTO refunds VALUES (1, 0)")
    shop.write("todo.md", "- [ ] Call back")
    shop.write(
        "refresh.py",
        "import sqlite3, subprocess\n"
        "rows = sqlite3.connect('shop.db').execute('SELECT id FROM tickets').fetchall()\n"
        "subprocess.run(['cat', 'todo.md']); open('out.md', 'w').write(str(rows))",
    )
    (shop.home / "capsule.toml").unlink()
    shadow = shop.json("shadow", "--script", f"{sys.executable} refresh.py")
    sights = {each["location"]: each["automated"] for each in shadow["items"]}
    assert sights == {"shop.db:tickets": "seen", "shop.db:refunds": "blind", "todo.md": "partial"}
    assert "side effects" in shadow["warnings"][0]
    assert "unobserved" in shadow["not_surveyed"][0]["reason"]
    assert "no Python was observed" in shop.run("shadow", "--script", "true", status=2).stderr


def test_what_a_summary_lost(site, tmp_path):
    session = Session(tmp_path).user("Never touch the tax tables.").tool("Edit", "ok", file_path="/a/cart.py")
    session.tool("Edit", "ok", file_path="/a/kept.py").tool("Bash", "[main 1a2b3c4] Fix", command="git commit")
    session.tool("TodoWrite", todos=[{"content": "Backfill orders", "status": "pending"}])
    session.user("Changed kept.py.", isCompactSummary=True)
    losses = " ".join(each.why for each in site.workspace.shadow(transcript=session.path).items)
    assert all(lost in losses for lost in ("tax tables", "cart.py", "1a2b3c4", "Backfill"))
    assert "kept.py" not in losses
    assert site.said() == []


def test_a_drill_catches_a_filter_that_looks_like_coverage(shop):
    command = {"title": "C", "source": "command", "command": "touch ran"}
    shop.configure(reading("SELECT * FROM tickets WHERE id < 4000"), command)
    before = snapshot(shop.home)
    assert item(shop, "shop.db:tickets").automated == "partial"
    assert item(shop, "shop.db:tickets", drill=True).automated == "blind"
    assert snapshot(shop.home) == before


def test_a_filtered_fact_stays_guarded_although_the_table_is_read(shop):
    shop.configure(reading("SELECT id FROM tickets WHERE NOT answered"))
    config = shop.write("capsule.toml", "# Keep me.\n" + (shop.home / "capsule.toml").read_text())
    narrow = config.read_text()
    shop.wake()
    assert shop.workspace.trace(FACT, fix=True).cause == shop.workspace.trace(FACT, fix=True).cause == "filtered_out"
    assert config.read_text().startswith(narrow)
    assert config.read_text().count("[[section]]") == 2
    shop.wake()
    assert "capsule part" in shop.workspace.trace(FACT).position
    assert shop.workspace.trace(FACT, at="1").cause == "filtered_out"
    assert "incident_reopened" not in str(shop.workspace.check())
    config.write_text(narrow)
    assert "none of its closed rows" in str(shop.workspace.check())


def test_a_row_that_changed_after_the_wake_is_stale(shop):
    shop.configure(reading("SELECT id FROM tickets WHERE NOT answered"))
    shop.wake()
    shop.database("shop.db", "UPDATE tickets SET answered = 1")
    assert shop.workspace.trace("4472 was answered").cause == "stale"


def test_facts_in_our_own_records(site, later):
    def cause(fact):
        traced = site.workspace.trace(fact)
        return traced.cause, traced.encoder

    site.workspace.ingest(site.write("../talk.jsonl", chat("The yard closes on Fridays.")), embed=False)
    site.workspace.note("done", "Varnished the tiller", ttl="1h")
    for number in range(12):
        site.workspace.done(f"reply:{7000 + number}")
    later(7200)
    site.wake()
    later(5)
    site.workspace.note("next", "Order more rope")
    assert cause("yard closes Fridays") == ("never_read", "deliberate")
    assert cause("the tiller was varnished") == ("filtered_out", "deliberate")
    assert cause("7000 was answered") == ("cut_by_budget", "deliberate")
    assert cause("7011 was answered") == ("delivered", "deliberate")
    assert cause("order rope") == ("stale", "deliberate")
    with pytest.raises(BadInput, match="no wake is on record"):
        site.workspace.trace("rope", at="2001-01-01")


def test_wake_history_is_bounded_and_a_look_is_not_in_it(site, monkeypatch):
    monkeypatch.setattr(wakes, "KEPT", 3)
    for _ in range(5):
        site.wake()
    site.workspace.wake(record=False)
    assert [row.loop for row in wakes.latest(site.workspace.context.db, "support", 10)] == [5, 4, 3]


@settings(max_examples=40)
@given(
    schema=st.sampled_from(blind_spots.SCHEMAS[:4]),
    plant=st.sampled_from([blind_spots.as_table, blind_spots.as_table, *blind_spots.KINDS[2:5], blind_spots.as_csv]),
    waiting=st.sampled_from([1, 12, 80, 500]),
    clause=st.sampled_from([None, "", "WHERE ref < 0", "LIMIT 1", "ORDER BY renamed"]),
    more=st.fixed_dictionaries(
        {}, optional={"agents": st.sampled_from([["support"], ["support", "billing"]]), "limit": st.integers(1, 70)}
    ),
    lines=st.sampled_from([30, 99]),
)
def test_each_fix_closes_its_item_and_widens_no_audience(schema, plant, waiting, clause, more, lines):
    name, column, opened, closed = schema
    rows = [{"ref": 4400 + n, "about": f"Lid {n}", column: closed if n < 9 else opened} for n in range(9 + waiting)]
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        (site.home / "var").mkdir()
        location, query = plant(site.home, name, rows), f'SELECT * FROM "{name}" {clause}'
        source = {"source": "sql", "database": "app.db", "query": query}
        source = source if plant is blind_spots.as_table else {"source": "records", "path": location}
        sections = [] if clause is None else [{"title": "Work", **source, **more}]
        site.configure(*sections, budget={"lines": lines})
        if fix := item(site, location).fix:
            [new] = tomllib.loads(fix)["section"]
            replaced = sections.pop() if fix.startswith("# In place of") else {"agents": ["support"]}
            assert new.get("agents") == replaced.get("agents")
            site.configure(*sections, new, budget={"lines": lines})
        assert item(site, location).automated == "seen"
        site.workspace.close()


def test_the_command_for_a_note_without_a_reason_closes_its_item(site):
    site.workspace.note("decision", "Ship Ana's order first")
    for command in item(site, "notes:decision without a reason").fix.split(" && "):
        site.run(*shlex.split(command)[1:])
    assert (site.workspace.shadow().items, [note.why for note in site.workspace.notes()]) == ([], ["REASON"])
