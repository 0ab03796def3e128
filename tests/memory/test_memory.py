import random
import subprocess
import sys
import time

import pytest
from helpers import ROOT, Session, chat, on_both_stores, wait_for

from capsulekit import BadInput

pytestmark = on_both_stores

DAY = 86400
LOG = ROOT / "examples/ships_log/stormy_night.md"


def essences(site, **options):
    return [memory.essence for memory in site.workspace.memories(**options).memories]


def test_a_memory_starts_with_the_five_keys_and_loads_no_model(site):
    site.workspace.ingest(site.write("sea_trial.jsonl", chat("Hello", "Hm, the pump is *loud* above 2,000 rpm!")))
    memory = site.json("remember", "The pump is loud.", "--ref", "sea_trial#line_2", "--context", "Topic=sea trial")
    assert list(memory)[:5] == ["capsule_id", "essence", "trajectory", "context", "transcript_ref"]
    assert memory["context"] == {"date": "2026-03-02T10:01:00Z", "topic": "sea trial"}
    assert site.cited(memory["capsule_id"][:8]).transcript_ref == "sea_trial#line_2"
    script = "import sys, capsulekit; capsulekit.open().remember('x', quote='PUMP is loud'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=site.home, text=True).split()
    assert not {"numpy", "onnxruntime", "faiss"} & set(loaded)
    assert site.workspace.memories().memories[0].transcript_ref == "sea_trial#line_2"


@pytest.mark.parametrize(
    "options",
    [
        {"ref": "talk#line_9"},
        {"quote": "never said"},
        {"ref": "talk#line_1", "quote": "Goodbye"},
        {"importance": 7},
        {"context": {"date": "01/02/2026"}},
        {"tag": "typo"},
    ],
)
def test_a_bad_pointer_or_option_stores_nothing(site, options):
    site.workspace.ingest(site.write("talk.jsonl", chat("Hello")))
    with pytest.raises(BadInput):
        site.workspace.remember("Something", **options)
    assert essences(site) == []


def test_near_duplicates_merge_and_keep_their_pointers(site):
    site.workspace.ingest(site.write("talk.jsonl", chat("One", "Two", "Three")))
    wordings = (
        "The pump is loud above 2,000 rpm.",
        "pumps are really loud above 2000 RPM",
        "Above 2000 rpm, the pump is loud",
    )
    for line, wording in enumerate(wordings, 1):
        memory = site.workspace.remember(wording, ref=f"talk#line_{line}", tags=[f"t{line}"])
    assert essences(site) == [wordings[0]]
    assert len(memory.refs) == len(memory.tags) == 3


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Ticket 4471 is answered", "Ticket 4472 is answered"),
        ("Ada owes Bo ten euros", "Bo owes Ada ten euros"),
        ("The pump is loud", "The pump isn't loud"),
        ("Use tabs instead of spaces", "Use spaces instead of tabs"),
        ("Set it to 5 degrees", "Set it to -5 degrees"),
        ("We follow plan A now", "We follow plan now"),
        ("Call Mr William today", "Call Mr Williams today"),
        ("泵很吵", "泵不吵"),
    ],
)
def test_a_number_a_name_or_a_negation_keeps_statements_apart(site, one, other):
    assert site.workspace.remember(one).capsule_id != site.workspace.remember(other).capsule_id


def test_a_key_has_one_current_value_and_a_history(site):
    workspace = site.workspace
    workspace.ingest(
        site.write("old.jsonl", chat("Which port does the mail bridge use? The mail bridge uses port 1143."))
    )
    workspace.remember("The mail bridge uses port 1143", key="bridge", ref="old#line_1")
    workspace.remember("Moved to 1144", key="bridge", context={"date": "2026-04-01"})
    for query in ("Which port does the mail bridge use?", "1143"):
        current, old = workspace.recall(query).hits
        assert (current.text, current.superseded, old.superseded) == ("Moved to 1144", False, True)
    [then] = workspace.recall("mail bridge port", as_of="2026-03-15").hits
    assert ("1143" in then.text, then.superseded) == (True, False)
    workspace.remember("The mail bridge uses port 1143", key="bridge")
    assert [memory.state for memory in workspace.memories(key="bridge").memories] == [
        "current",
        "superseded",
        "superseded",
    ]
    assert not workspace.recall("mail bridge port").hits[0].superseded


def test_forgetting_the_current_value_revives_no_old_one(site):
    site.workspace.remember("The bridge is on port 1143", key="bridge")
    site.workspace.forget(site.workspace.remember("The bridge is on port 1144", key="bridge").capsule_id)
    assert site.workspace.recall("bridge port").hits == []


def test_a_rewind_withdraws_what_was_distilled(site, tmp_path):
    session = Session(tmp_path).user("Start.")
    parent = session.last
    site.workspace.ingest(session.user("We decided to rewrite the billing service in Fortran.").path)
    assert len(essences(site)) == 1
    session.last = parent
    site.workspace.ingest(session.user("Stop.").path)
    assert essences(site) == []
    assert site.workspace.recall("Fortran").hits == []


def test_forget_leaves_no_byte_and_ingest_brings_nothing_back(site):
    workspace = site.workspace
    path = site.write("talk.jsonl", chat("We decided to buy the zeppelin from a dealer abroad.", "Noted, a zeppelin."))
    workspace.ingest(path, LOG)
    workspace.handoff(path)
    memory = workspace.remember("The xylophone is out of tune", tags=["xylophone"])
    site.wake()
    site.run("forget", memory.capsule_id[:8])
    assert "1 distilled memory" in site.run("forget", "talk").stdout
    site.write("talk.jsonl", path.read_text() + chat("More on the zeppelin."))
    assert workspace.ingest(path).messages == 0
    assert workspace.recall("zeppelin xylophone").hits == []
    assert b"zeppelin" not in site.stored_bytes()
    assert b"xylophon" not in site.stored_bytes()
    assert "erased" in site.run("show", "talk#line_1", status=2).stderr
    site.run("forget", "nothing-like-it", status=2)


def test_a_forgotten_memory_is_not_distilled_again(site):
    said = "We decided to sell the old trawler."
    site.workspace.ingest(site.write("one.jsonl", chat(said)))
    site.workspace.forget(site.workspace.memories().memories[0].capsule_id)
    assert site.workspace.ingest(site.write("two.jsonl", chat(said, day="2026-03-03"))).memories == 0


def test_consolidate_promotes_archives_and_prunes(site, later):
    workspace = site.workspace
    site.configure(memory={"retention": "30d"})
    workspace.ingest(site.write("talk.jsonl", chat("Cited", "Beside", "Beside too", "Idle chatter", day="2020-01-01")))
    workspace.remember("The anchor is new", ref="talk#line_1")
    workspace.remember("The kettle is blue", importance=0.2)
    workspace.note("done", "Refunded in full", why="the carrier lost it")
    workspace.note("done", "Swept the floor")
    later(100 * DAY)
    done = workspace.consolidate()
    assert ([memory.tags for memory in done.memories], done.archived, done.pruned) == ([["done"]], 1, 1)
    assert workspace.consolidate().memories == []
    assert site.cited("talk#line_1").text == "Cited"
    assert b"chatter" not in site.stored_bytes()
    assert workspace.recall("kettle").hits == []
    assert workspace.recall("kettle", archived=True).hits
    assert "The kettle is blue" in essences(site, everything=True)


def test_the_memories_source_follows_the_priority_and_resurfaces(site):
    site.workspace.remember("Refunds over 200 euros need the owner", key="limit")
    site.workspace.remember("Refunds over 300 euros need the owner", key="limit")
    site.workspace.remember("The kettle is blue")
    site.workspace.remember("The yard closes in August", context={"date": "2020-01-01"})
    site.workspace.note("priority", "Clear the refund queue")
    report, text = site.section(source="memories", resurface=True)
    assert report.shown == 2
    assert "300 euros" in text
    assert "From further back: The yard" in text


def test_the_memories_source_finds_old_ones_by_rare_words_and_new_ones_by_common_words(site):
    site.workspace.remember("The trawler is insured")
    site.workspace.ingest(site.write("talk.jsonl", chat(*(f"refund {n}" for n in range(5001)))), embed=False)
    for number in range(100):
        site.workspace.remember(f"Crate {number} holds kettles")
    site.workspace.remember("A refund needs a receipt")
    assert "is insured" in site.section(source="memories", query="refund the trawler")[1]
    report, text = site.section(source="memories", query="refund")
    assert report.shown == 1
    assert "needs a receipt" in text


WRITER = """
import itertools, os, sys, capsulekit
workspace = capsulekit.open(sys.argv[1])
for n in itertools.count():
    os.write(1, workspace.remember(f"Crate {os.getpid()} holds {n} kettles").capsule_id.encode() + b" ")
"""
READER = "import sys, capsulekit\nwhile True: capsulekit.open(sys.argv[1]).recall('kettles')"


def test_four_writers_and_a_reader_under_kill_9_lose_nothing(site, tmp_path):
    chance, acknowledged, errors = random.Random(1), tmp_path / "acknowledged", tmp_path / "errors"
    with acknowledged.open("ab") as out, errors.open("ab") as err:

        def start(script):
            return subprocess.Popen([sys.executable, "-c", script, site.home], stdout=out, stderr=err)

        scripts = [WRITER] * 4 + [READER]
        running = [start(script) for script in scripts]
        try:
            for _ in range(15):
                time.sleep(chance.uniform(0, 0.6))
                victim = chance.randrange(5)
                running[victim].kill()
                running[victim].wait()
                running[victim] = start(scripts[victim])
            wait_for(lambda: acknowledged.stat().st_size > 5000)
        finally:
            for process in running:
                process.kill()
                process.wait()
    stored = site.workspace.memories()
    assert errors.read_text() == ""
    assert set(acknowledged.read_text().split()) <= {memory.capsule_id for memory in stored.memories}
    assert site.workspace.context.db.frequencies(["kettl"])["kettl"] == stored.total
