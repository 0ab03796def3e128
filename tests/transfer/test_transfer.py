import json
import re

import pytest
from helpers import RECORDED, Session, Site, chat, on_both_stores

import capsulekit

pytestmark = on_both_stores
PUMP = {
    "capsule_id": "8d3f1c2a-0000-4000-8000-000000000001",
    "essence": "The pump is loud above 2,000 rpm.",
    "trajectory": "safety concern",
    "context": {"date": "2026-03-02T14:05:00Z", "topic": "sea trial"},
    "transcript_ref": "trial#line_1",
}


def fill(site):
    """With a record of every kind."""
    site.database("shop.db", "CREATE TABLE tickets (id, status); INSERT INTO tickets VALUES (4471, 'answered')")
    site.configure(
        {"title": "N", "source": "sql", "database": "shop.db", "query": "SELECT 1"}, recall={"model": "none"}
    )
    workspace = site.workspace
    workspace.ingest(site.write("trial.jsonl", chat("The pump is loud.\u2028I prefer Öl to grease.", "Noted.")))
    workspace.ingest(*RECORDED.glob("c*/headless/*-*.jsonl"))
    workspace.note("decision", "Replace the impeller", why="It is worn")
    workspace.remember("The bridge is on port 1143", key="port", tags=["Net"], quote="pump is loud")
    workspace.remember("The bridge is on port 1144", key="port")
    workspace.forget(workspace.remember("A mistake").capsule_id)
    workspace.consolidate()
    workspace.handoff(Session(site.home).user("Paint the hull, since I hate rust.").agent("Primed.").path)
    workspace.once("Reply:1", lambda: "sent")
    workspace.claim("reply:ghp_" + "a1" * 18)
    capsulekit.open(site.home, agent="billing").remember("Invoices go out on Fridays", shared=True)
    workspace.wake()
    workspace.shadow()
    workspace.trace("ticket 4471 answered", fix=True)
    return "".join(workspace.export())


def take(site, text):
    return site.workspace.import_(site.write("in.jsonl", text), embed=False)


def test_an_export_is_the_same_after_a_trip_through_both_stores(site, tmp_path, postgres):
    exported = fill(site)
    assert len({json.loads(line).get("type") for line in exported.splitlines()}) == 16
    for other in (Site(tmp_path / "remote", postgres), Site(tmp_path / "local")):
        other.run("import", "-", "--no-embed", input=exported)
        assert other.run("export").stdout == exported
        assert take(other, exported).new == {}
        assert "".join(other.workspace.export()) == exported
        assert "1144" in other.workspace.recall("bridge port").hits[0].text
        assert "Paint the hull" in other.wake()
        assert not other.workspace.once("Reply:1", str).ran
        assert other.workspace.note("done", "x").id == 2
        assert other.workspace.ingest(site.home / "trial.jsonl", embed=False).messages == 0


def test_an_import_merges_into_a_store_in_use(site, tmp_path):
    exported = fill(Site(tmp_path / "other"))
    workspace = site.workspace
    workspace.ingest(site.write("own.jsonl", chat("The mast creaks.")), embed=False)
    workspace.note("next", "Call the yard")
    workspace.remember("The bridge is on port 25", key="port")
    workspace.release(workspace.claim("Reply:1").key)
    assert take(site, "\ufeff\r\n" + exported.replace("\n", "\r\n\r\n")).new["memory"]
    assert not take(site, exported).new
    assert [note.text for note in workspace.notes()] == ["Call the yard", "Replace the impeller"]
    assert workspace.action("Reply:1").state == "done"
    assert "port 25" in workspace.recall("bridge port").hits[0].text
    old = next(memory for memory in workspace.memories(key="port").memories if "1143" in memory.essence)
    assert "pump is loud" in site.cited(old.capsule_id).text
    workspace.forget("trial")
    assert not take(site, exported).new
    assert not any("pump" in text for text in site.said())


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"type":"memory"', '"type":"memo"', "memo"),
        ('"transcript_id":1,', '"transcript_id":99,', "not above it"),
        ('"state":"done"', '"state":7', "state"),
        ('"summary":{', '"summary":{"a":1},"state":{', "transcript"),
        ('"why":"It', '"why":It', "JSON"),
        ('"version":3', '"version":99', "upgrade"),
    ],
)
def test_a_damaged_line_is_named_and_nothing_changes(site, tmp_path, old, new, complaint):
    exported, before = fill(Site(tmp_path / "other")), list(site.workspace.export())
    line = exported.count("\n", 0, exported.index(old)) + 1
    with pytest.raises(capsulekit.BadInput, match=f"line {line}: .*{complaint}"):
        take(site, exported.replace(old, new, 1))
    for cut in (re.sub('.*"type":"note".*', "", exported), exported.rpartition("{")[0]):
        with pytest.raises(capsulekit.BadInput, match=r"line \d+: .*(records|cut short)"):
            take(site, cut)
    assert list(site.workspace.export()) == before


def test_an_export_is_of_one_moment_while_agents_write(site):
    site.workspace.note("done", "Before")
    lines = site.workspace.export()
    next(lines), next(lines)
    site.workspace.once("after", str)
    assert [json.loads(line) for line in lines] == [{"type": "end", "records": 1}]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("as_array", [True, False])
def test_bare_memories_come_in_once_and_loose_pointers_are_marked(site, indent, as_array):
    bare = [PUMP, {"Essence": "The token=abc123xyz is old.", "capsule_id": "7"}]
    text = json.dumps(bare, indent=indent) if as_array else "\n".join(json.dumps(each, indent=indent) for each in bare)
    assert take(site, text).unresolved == ["trial#line_1"]
    assert b"abc123" not in site.stored_bytes()
    pump = site.json("memories")["memories"][1]
    assert pump.items() >= PUMP.items()
    assert pump["unresolved"] == ["trial#line_1"]
    site.workspace.ingest(site.write("trial.jsonl", chat("Loud!")), embed=False)
    again = take(site, text)
    assert (again.new, again.unresolved, site.cited(PUMP["capsule_id"]).text) == ({}, [], "Loud!")


@pytest.mark.parametrize(
    "text", ['[{"essence": "a"},\n{"essence": 5}]', '{"essence": "a"}\n{"essence": ', b'{"essence": "a"}\n"\xff"']
)
def test_bad_bare_memories_are_refused_whole(site, text):
    with pytest.raises(capsulekit.BadInput, match="line 2: "):
        take(site, text)
    assert site.workspace.memories().total == 0
