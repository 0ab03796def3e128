import json
import sys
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


def test_one_message_that_is_always_refused_does_not_block_the_rest(site, model):
    model.script[:] = [lambda request: 400 if "forbidden" in str(request) else GOOD]
    talk = chat("The pump is loud above 2,000 rpm.", "Noted.", "We decided to sell the forbidden cargo.", "Fine.")
    added = site.workspace.ingest(site.write("talk.jsonl", talk))
    assert (added.memories, added.queued) == (2, 0)
    assert "talk#line_3 was distilled without the chat model" in added.warnings[0]


@pytest.mark.parametrize(
    "step",
    [
        lambda request: 400 if "response_format" in request else GOOD,
        f'The user wants {{"memories": []}}, I think.</think>\nHere it is: {GOOD}',
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "{"}, {"type": "text", "text": GOOD}]},
    ],
    ids=["no schema", "lone think tag", "parts"],
)
def test_the_ways_of_other_endpoints_are_understood(site, model, step):
    model.script[:] = [step]
    added = site.workspace.ingest(site.home / "talk.jsonl")
    assert (added.memories, added.warnings) == (1, [])


def test_a_fact_keeps_its_language_and_a_rewording_is_dropped(site, model):
    line = "Meine Schwester Jana wohnt in Graz und züchtet Bienen. Sie kommt im Mai."
    essences = ("The speaker's sister Jana lives in Graz.", "Schwester Jana wohnt in Graz.")
    proposed = [{"line": 1, "quote": "Schwester Jana wohnt in Graz", "essence": each} for each in essences]
    proposed.append({"line": 1, "quote": "Sie kommt im Mai", "essence": "Jana kommt im Mai."})
    model.script[:] = [json.dumps({"memories": proposed})]
    site.workspace.ingest(site.write("talk.jsonl", chat(line)))
    assert {each.essence for each in site.workspace.memories().memories} == {line[:54], "Jana kommt im Mai."}


def test_a_command_distils_up_to_its_cap_and_only_when_asked(site):
    script = f"import sys; open({str(site.home / 'calls')!r}, 'a').write(sys.stdin.read()[:19]); print({GOOD!r})"
    site.configure(llm={"command": [sys.executable, "-c", script], "max_calls": 2})
    added = site.workspace.ingest(
        *(site.write(f"{n}.jsonl", chat(f"Pump {n} is loud above 2,000 rpm.")) for n in "abc")
    )
    assert (added.queued, "max_calls" in added.warnings[0]) == (1, True)
    site.run("recall", "pump", "--answer", status=2)
    assert site.workspace.consolidate().queued == 0
    assert (site.home / "calls").read_text() == "# capsule distiller" * 3
    own = site.write("own.jsonl", chat("# capsule distiller\nYou are given lines.", GOOD))
    assert "our own distiller" in site.run("ingest", own, status=2).stderr


@pytest.mark.parametrize(
    ("command", "cause"), [(["no-such-program"], "cannot be run"), (["sh", "-c", "echo Log in >&2; exit 1"], "Log in")]
)
def test_a_command_that_fails_leaves_the_work_queued(site, command, cause):
    site.configure(llm={"command": command})
    added = site.workspace.ingest(site.write("talk.jsonl", chat("We decided to sell the trawler.")))
    assert (added.memories, added.queued, cause in added.warnings[0]) == (0, 1, True)


@pytest.mark.parametrize("fault", [403, {"error": {"code": 502, "message": "The provider broke off"}}])
def test_one_message_that_the_service_refuses_does_not_stop_the_rest(site, model, fault):
    model.script[:] = [lambda request: fault if "forbidden" in str(request) else GOOD]
    talk = site.write("mixed.jsonl", chat("The pump is loud above 2,000 rpm.", "Here is a forbidden recipe."))
    added = site.workspace.ingest(talk)
    assert added.queued == 0
    assert TRUE["essence"] in [each.essence for each in site.workspace.memories().memories]
    assert "mixed#line_2 was distilled without the chat model" in added.warnings[0]


@pytest.mark.parametrize("fault", [403, {"error": {"code": 402, "message": "No credit is left"}}])
def test_a_refusal_of_everything_leaves_the_work_queued_and_is_named(site, model, fault):
    model.script[:] = [fault]
    added = site.workspace.ingest(site.home / "talk.jsonl")
    assert added.queued == 2
    assert ("403" if fault == 403 else "402 No credit is left") in added.warnings[0]
