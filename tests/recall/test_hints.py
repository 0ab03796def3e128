import json
import subprocess
import sys

import pytest
from helpers import chat, on_both_stores

LESSON = "The payment tests hang unless the clock is frozen."
NEEDS_IT = "Why does the test suite for payments never finish?"
OTHERS = (
    "Her brother keeps bees in Tartu.",
    "Die Datenbank wird jeden Montag um drei Uhr gesichert.",
    "泵每周一检查。",
)


@pytest.fixture
def lesson(site):
    for essence in OTHERS:
        site.workspace.remember(essence)
    site.workspace.consolidate()
    return site.workspace.remember(LESSON, context={"date": "2026-03-02"})


def hinted(window, prompt):
    reply = json.loads(window.fire("UserPromptSubmit", prompt=prompt))
    return reply["hookSpecificOutput"]["additionalContext"] if reply else ""


@on_both_stores
def test_a_hint_is_dated_and_cited_data(site, lesson):
    title, line = site.json("hint", NEEDS_IT)["text"].splitlines()
    assert "may be out of date" in title
    assert line == f"- {LESSON} [2026-03-02, memory {lesson.capsule_id[:8]}]"


def test_most_prompts_get_nothing_in_any_language(site, lesson):
    idle = (
        "ok, go on",
        "yes, fix both",
        "/review",
        "Paint the header green",
        "Wie wird das Wetter morgen in der Stadt?",
    )
    assert [prompt for prompt in (*idle, "今天天气怎么样？", "") if site.workspace.hint(prompt).text] == []
    assert OTHERS[1] in site.workspace.hint("Wann wird die Datenbank gesichert?").text
    assert site.run("hint", "ok").stdout == ""


def test_at_most_four_memories_in_1200_bytes(site):
    for number in range(9):
        site.workspace.remember(
            f"Payment test {number} hangs on the clock. " + "It is a café’s test. " * 30, key=str(number)
        )
    site.workspace.consolidate()
    text = site.workspace.hint("The payment tests hang on the clock").text
    assert (text.count("\n- "), text.count("…")) == (4, 4)
    assert len(text.encode()) <= 1200


@on_both_stores
def test_each_comes_once_in_a_context(site, lesson, terminal):
    site.configure(budget={"memories": 0})
    window, other = terminal(), terminal()
    window.start()
    other.start()
    assert [LESSON in hinted(each, NEEDS_IT) for each in (window, window, other)] == [True, False, True]
    window.start("resume")
    assert hinted(window, NEEDS_IT) == ""
    window.start("compact")
    assert LESSON in hinted(window, NEEDS_IT)
    site.workspace.pin(lesson.capsule_id)
    assert LESSON in window.start("clear")
    assert hinted(window, NEEDS_IT) == ""


def test_with_no_model_only_identifiers_give_a_hint_and_nothing_is_downloaded(site, lesson, monkeypatch):
    site.workspace.remember("Never edit vendor_lock.py by hand.")
    site.configure(recall={"model": "nobody/nothing"})
    monkeypatch.setattr("capsulekit.index.model_files._downloaded", pytest.fail)
    assert site.workspace.hint("The payment tests hang").text == ""
    assert "by hand" in site.workspace.hint("Tidy up vendor_lock.py").text


def test_one_setting_turns_hints_off(site, lesson):
    site.configure(memory={"hints": False})
    assert site.workspace.hint(NEEDS_IT).text == ""


def test_a_prompt_with_nothing_to_search_by_opens_no_store(site, lesson):
    script = "import sys; from capsulekit.hooks.entry import run; run(['codex']); print(*sys.modules)"
    payload = json.dumps({"hook_event_name": "UserPromptSubmit", "prompt": "ok, go on"})
    loaded = subprocess.check_output([sys.executable, "-c", script], input=payload, cwd=site.home, text=True).split()
    assert not {"sqlite3", "msgspec", "numpy"} & set(loaded)


def test_a_hint_in_a_transcript_is_not_the_users(site, lesson):
    site.workspace.ingest(site.write("talk.jsonl", chat(f"{site.workspace.hint(NEEDS_IT).text}- {NEEDS_IT}")))
    assert site.said() == [f"- {NEEDS_IT}"]


def test_a_rare_name_brings_what_is_known_of_that_person(site):
    site.workspace.remember("My uncle Tobiah cannot manage stairs since his operation")
    site.workspace.consolidate()
    assert "stairs" in site.workspace.hint("Find a restaurant for lunch with Tobiah").text
    assert site.workspace.hint("Find a restaurant for lunch with Marit").text == ""


@pytest.mark.parametrize("edits", [(), ["plan.md"]])
def test_a_distilled_sentence_is_hinted_from_a_chat_and_not_from_a_session_of_work(site, terminal, edits):
    terminal().turn("My sister Odile is allergic to walnuts and carries an injector.", "I see.", edits=edits)
    site.workspace.consolidate()
    assert site.workspace.memories().memories
    assert bool(site.workspace.hint("Is Odile allergic to walnuts?").memories) == (not edits)
