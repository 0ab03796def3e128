import json
from types import SimpleNamespace

import pytest
from chat_server import scripted_chat
from helpers import chat, on_both_stores

pytestmark = on_both_stores

TRUE = {"line": 1, "quote": "loud above 2,000 rpm", "essence": "The pump is loud when fast.", "trajectory": "lesson"}
INVENTED = {"line": 1, "quote": "the pump exploded", "essence": "The pump exploded."}
GOOD = json.dumps({"memories": [TRUE]})


@pytest.fixture
def model(site):
    script, requests = [], []
    with scripted_chat(script, requests) as url:
        site.configure(llm={"url": url, "model": "m", "timeout": 3})
        site.write("talk.jsonl", chat("The pump is loud above 2,000 rpm. My password=hunter22 is on it.", "Noted."))
        yield SimpleNamespace(script=script, requests=requests)


def test_an_invented_quotation_is_dropped_and_counted(site, model):
    model.script[:] = [429, "```json\n" + json.dumps({"memories": [TRUE | {"line": 2}, INVENTED]}) + "\n```"]
    added = site.workspace.ingest(site.home / "talk.jsonl")
    assert (added.memories, added.dropped, added.tokens, added.queued) == (1, 1, 100, 0)
    [memory] = site.workspace.memories().memories
    assert (memory.essence, memory.transcript_ref) == (TRUE["essence"], "talk#line_1")
    assert memory.context["date"] == "2026-03-02T10:00:00Z"
    assert "hunter22" not in str(model.requests)


@pytest.mark.parametrize("fault", ['{"memories": [{"line"', "{}", "", 429, 500, 4.0])
def test_a_failed_call_leaves_the_work_queued(site, model, fault):
    model.script[:] = [fault]
    added = site.workspace.ingest(site.home / "talk.jsonl")
    assert (added.memories, added.queued) == (0, 2)
    assert "capsule consolidate" in added.warnings[-1]
    asked = len(model.requests)
    assert site.workspace.recall("pump").hits
    assert len(model.requests) == asked
    model.script[:] = [GOOD]
    done = site.workspace.consolidate()
    assert (done.distilled, done.queued) == (1, 0)


def test_an_answer_cites_only_what_was_found(site, model):
    model.script[:] = [GOOD, "It is loud when fast [1], and it leaks [9]."]
    site.run("ingest", "talk.jsonl")
    answer = site.json("recall", "what is wrong with the pump?", "--answer")["answer"]
    assert answer == "It is loud when fast [talk#line_1], and it leaks [no such record]."


def test_an_answer_needs_a_model(site):
    assert "[llm]" in site.run("recall", "pump", "--answer", status=2).stderr
