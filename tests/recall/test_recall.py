import json
import os
import shutil
from datetime import UTC, datetime

import pytest
from helpers import Session, chat, jsonl, on_both_stores, sqlite_only
from servers import free_port

import capsulekit
from capsulekit.index import model_files, nearest
from capsulekit.recall.question import period_in
from capsulekit.system.clock import iso

pytestmark = on_both_stores

NOW = datetime(2026, 3, 18, 12, tzinfo=UTC)  # a Wednesday


def texts(site, query, **options):
    return [hit.text for hit in site.workspace.recall(query, **options).hits]


def remember(site, *essences):
    for essence in essences:
        site.workspace.remember(essence)


def test_meaning_finds_what_words_do_not_and_an_unrelated_question_finds_nothing(site):
    remember(
        site, "The bilge pump is very noisy at high revs", "Invoices go out on Mondays", "The cat sleeps in the van"
    )
    found = site.json("recall", "why is the water extractor so loud?")
    assert found["by_meaning"]
    assert "bilge pump" in found["hits"][0]["text"]
    assert list(found["hits"][0])[:5] == ["text", "transcript_ref", "time", "score", "memory"]
    assert site.run("recall", "who painted the Sistine Chapel?").stdout == "Nothing found.\n"


def test_an_answer_is_found_through_its_question(site):
    talk = chat("Nice weather.", "Indeed.", "How long have you kept bees?", "Since 2019, and I still get stung.", "Ha.")
    site.workspace.ingest(site.write("talk.jsonl", talk))
    assert "Since 2019, and I still get stung." in texts(site, "how long has she kept bees?", limit=2)


def test_the_words_remind_me_do_not_favour_the_assistant(site):
    talk = chat("I parked the car on level three.", "Noted: the car is parked on level three. Lifts are nearby.")
    site.workspace.ingest(site.write("talk.jsonl", talk))
    assert site.workspace.recall("remind me where I parked the car").hits[0].transcript_ref == "talk#line_1"


def test_exact_identifiers_win_and_a_missing_one_is_said_aloud(site, tmp_path):
    remember(site, "Ticket 4471 was answered with a full refund", "Closed 4473")
    assert texts(site, "was ticket 4473 answered with a refund?")[0] == "Closed 4473"
    assert site.workspace.recall("was ticket 4472 answered?").unmatched == ["4472"]
    assert site.run("recall", "ticket 4472").stdout.startswith("4472 appears nowhere")
    site.workspace.handoff(Session(tmp_path).user("Go").tool("Bash", "[main 1a2b3c4] Fix", command="git commit").path)
    found = site.workspace.recall("commit 1a2b3c4d5e6f")
    assert (found.unmatched, found.hits[0].text) == ([], "[main 1a2b3c4] Fix")


def test_of_two_near_identical_statements_the_newer_is_first_unless_the_query_tells_them_apart(site):
    remember(site, "The mail bridge listens on port 1143", "The mail bridge now listens on port 1144")
    remember(site, "The staging database is in Oslo", "The production database is in Oslo")
    assert "1144" in texts(site, "The mail bridge listens on port")[0]
    assert "staging" in texts(site, "where is the staging database?")[0]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("北京", "我们决定把总部搬到北京"),
        ("总部在哪里？", "我们决定把总部搬到北京"),
        ("猫", "我的猫喜欢吃鱼"),
        ("会議はいつですか", "東京での会議は金曜日です"),
        ("zoe cafe", "Zoë runs the café"),
        ("parse config", "It fails in parseConfigFile"),
    ],
)
def test_other_scripts_and_compound_names(site, query, wanted):
    remember(
        site,
        "我们决定把总部搬到北京",
        "我的猫喜欢吃鱼",
        "東京での会議は金曜日です",
        "Zoë runs the café",
        "It fails in parseConfigFile",
    )
    assert texts(site, query)[0] == wanted
    assert texts(site, "量子力学") == []


@pytest.mark.parametrize(
    ("phrase", "start", "end"),
    [
        ("yesterday", "2026-03-17", "2026-03-18"),
        ("last week", "2026-03-09", "2026-03-16"),
        ("last month", "2026-02-01", "2026-03-01"),
        ("last Wednesday", "2026-03-11", "2026-03-12"),
        ("two weeks ago", "2026-03-01", "2026-03-08"),
        ("in the past 3 days", "2026-03-15", "2026-03-19"),
        ("in December", "2025-12-01", "2026-01-01"),
        ("on the 2nd of May, 2024", "2024-05-02", "2024-05-03"),
        ("on May 2, 2024", "2024-05-02", "2024-05-03"),
        ("on 2024-05-02", "2024-05-02", "2024-05-03"),
        ("in 2023", "2023-01-01", "2024-01-01"),
    ],
)
def test_dates_in_a_question(phrase, start, end):
    period = period_in(f"What may have broken {phrase}?", NOW.timestamp())
    assert (iso(period.start)[:10], iso(period.end)[:10]) == (start, end)


def test_now_anchors_dates_and_never_filters(site):
    days = {
        "2026-02-03": "We serviced the engine.",
        "2026-03-10": "The engine stalled.",
        "2026-06-01": "Sold the engine.",
    }
    site.workspace.ingest(*(site.write(f"{day}.jsonl", chat(said, day=day)) for day, said in days.items()))
    assert texts(site, "what about the engine last week?", now=NOW)[0] == "The engine stalled."
    assert texts(site, "what happened last month?", now=NOW) == ["We serviced the engine."]
    assert len(texts(site, "engine", now=NOW)) == 3
    assert texts(site, "engine", since="2026-03-01", until="2026-03-10") == ["The engine stalled."]


def test_filters_and_privacy(site):
    lines = ({"role": "user", "name": name, "content": f"{name} likes kettles"} for name in ("Ada", "Bo"))
    site.workspace.ingest(site.write("talk.jsonl", jsonl(*lines)))
    site.workspace.remember("Kettles leak", tags=["Stock"], trajectory="warning")
    with capsulekit.open(site.home, agent="billing") as billing:
        billing.remember("Kettles cost 30 euros", shared=True)
        billing.remember("Kettles have a secret margin")
        assert len(billing.recall("kettles").hits) == 2
    assert texts(site, "kettles", speaker="ada") == ["Ada likes kettles"]
    assert "narrowed by speaker" in site.workspace.recall("kettles", speaker="adda").notices[-1]
    assert texts(site, "kettles", tag="stock") == texts(site, "kettles", trajectory="Warning") == ["Kettles leak"]
    assert texts(site, "kettles", author="billing") == ["Kettles cost 30 euros"]
    assert "margin" not in str(texts(site, "secret margin of kettles"))


def test_output_fits_its_budget_and_explains(site):
    remember(site, *(f"Kettle model {n} has " + "a fine copper lid, " * 12 for n in range(20)))
    printed = site.run("recall", 'kettle" OR lid*', "--bytes", 1000, "--explain").stdout
    assert len(printed.encode()) <= 1000
    assert "more hits" in printed
    assert "  score " in printed


def test_without_a_model_words_still_work_and_it_is_said(site, tmp_path):
    offline = os.environ | {
        "HF_HOME": str(tmp_path),
        "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}",
        "HF_HUB_OFFLINE": "1",
    }
    site.write("talk.jsonl", chat("The pump is loud."))
    assert "words alone" in site.run("ingest", "talk.jsonl", env=offline).stderr
    found = json.loads(site.run("recall", "pump", "--json", env=offline).stdout)
    assert (found["by_meaning"], len(found["hits"])) == (False, 1)
    assert site.workspace.consolidate().embedded == 1


def test_another_model_embeds_again_and_a_broken_one_is_named(site):
    remember(site, "The pump is loud")
    assert site.workspace.consolidate().embedded == 1
    files = model_files.locate(site.workspace.context, insist=True)
    network = site.write("models/mine/model.onnx", files.network.read_bytes())
    shutil.copy(files.tokenizer, network.parent)
    site.configure(recall={"model": "models/mine"})
    assert site.workspace.consolidate().embedded == 0
    network.write_bytes(network.read_bytes() + b"\x32\x01x")  # the same network with a doc string
    assert site.workspace.consolidate().embedded == 1
    network.write_bytes(b"junk")
    found = site.workspace.recall("pump")
    assert not found.by_meaning
    assert found.hits
    assert "model.onnx cannot be used" in found.notices[0]


@pytest.mark.parametrize(
    "damage",
    [os.unlink, lambda path: os.truncate(path, 1000), lambda path: path.write_bytes(bytes(path.stat().st_size))],
)
@sqlite_only
def test_a_damaged_index_rebuilds_itself(site, monkeypatch, damage):
    monkeypatch.setattr(nearest, "MOST_SCANNED", 20)
    remember(site, "The physician treats toothache", *(f"Invoice {n} was paid" for n in range(400)))
    site.workspace.consolidate()
    [index] = (site.home / ".capsule/cache").glob("vectors-*")
    nearest._opened.cache_clear()
    damage(index)
    assert texts(site, "dentist")[0] == "The physician treats toothache"
    assert len(list((site.home / ".capsule/cache").glob("vectors-*"))) == 1
    site.workspace.remember("The oculist tests eyesight", tags=["rare"])
    assert texts(site, "invoice for spectacles and vision checks", tag="rare") == ["The oculist tests eyesight"]
