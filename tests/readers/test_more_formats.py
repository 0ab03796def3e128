import json
import sqlite3
from contextlib import closing

import pytest
from helpers import RECORDED, jsonl

from capsulekit.readers.places import zstandard


def spoken(site):
    query = (
        "SELECT coalesce(speaker, role), text FROM messages WHERE role IN ('user', 'assistant', 'log') AND rewound = 0"
    )
    return [tuple(row) for row in site.workspace.context.db.run(f"{query} AND same_as IS NULL ORDER BY id")]


def read(site, name, text):
    return site.workspace.ingest(site.write(name, text), embed=False)


@pytest.mark.parametrize("history", ["specstory.md", "aider.md"])
@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n"), "My notes\n\n".__add__])
def test_markdown_histories(site, history, saved):
    read(site, "history.md", saved((RECORDED / "histories" / history).read_text()))
    assert spoken(site) == [("user", "Varnish the oars.\n\nBoth of them."), ("assistant", "Both are varnished.")]
    assert site.workspace.sessions().sessions[0].started.startswith("2026-03-04T09:00")


@pytest.mark.parametrize(
    "stamp",
    ["23/03/2026, 21:15 - ", "[3/23/26, 9:15:00\u202fPM] ", "[23.03.26, 21:15:00] ", "23/03/2026,\xa021:15\xa0-\xa0"],
)
def test_whatsapp(site, stamp):
    lines = ["Messages and calls are end-to-end encrypted.", "+44 7700 900123: The oars are here.\nNote: two of them."]
    lines += ['Kim changed the subject to "Boats: 2026"', "~\u202fPia: <Media omitted>", "~\u202fPia: Good."]
    read(site, "chat.txt", "".join(f"{stamp}{line}\n" for line in lines))
    assert spoken(site) == [("+44 7700 900123", "The oars are here.\nNote: two of them."), ("Pia", "Good.")]
    assert site.cited("chat#line_2").time == "2026-03-23T21:15:00Z"


def test_a_dated_log_is_not_taken_for_whatsapp(site):
    read(site, "log.txt", "23/03/2026 21:15 - Reefed the main.\n23/03/2026 22:00 - Warning: gusts.\n")
    assert [text for _, text in spoken(site)] == ["Reefed the main.", "Warning: gusts."]


@pytest.mark.parametrize(("closing", "prompts"), [("```\n", ["Go.", "Stop."]), ("", ["Go.", "root", "Stop."])])
def test_a_fence_hides_a_speaker_only_if_it_is_closed(site, closing, prompts):
    read(site, "chat.md", f"User: Go.\nAssistant: See\n```ini\nUser: root\n{closing}User: Stop.\n")
    assert site.said("user") == prompts


def test_plain_lines_are_said_to_be_that(site):
    assert "plain lines" in read(site, "a.txt", "**Q** What is it?\n**A** A boat.\n").warnings[0]
    assert read(site, "b.txt", "User: What is it?\n").warnings == []


def test_a_rollout_that_codex_has_compressed_is_the_same_transcript(site):
    rollout = next(RECORDED.glob("codex/old-*/rollout-*"))
    assert site.workspace.ingest(rollout, embed=False).messages
    packed = zstandard().compress(rollout.read_bytes())
    added = read(site, f"{rollout.name}.zst", packed)
    assert (added.transcripts, added.messages, added.problems) == (0, 0, [])
    assert "cannot be unpacked" in site.run("ingest", site.write("cut.jsonl.zst", packed[:-9]), status=2).stderr


def test_a_canvas_and_a_research_report_are_the_assistants_words(site):
    def node(parent, role, text, **more):
        return {"parent": parent, "message": {"author": {"role": role}, "content": {"parts": [text]}, **more}}

    state = json.dumps({"report_message": {"content": {"parts": ["Ash makes the best oars."]}}})
    mapping = {
        "1": node(None, "assistant", '{"name": "Plan", "content": "Buy ash."}', recipient="canmore.create_textdoc"),
        "2": node("1", "tool", "", metadata={"chatgpt_sdk": {"widget_state": state}}),
    }
    read(site, "conversations.json", json.dumps([{"id": "c", "mapping": mapping, "current_node": "2"}]))
    assert site.said("assistant") == ["Plan\n\nBuy ash.", "Ash makes the best oars."]


def entry(uid, parent, role, text):
    return {"type": "message", "id": uid, "parentId": parent, "message": {"role": role, "content": text}}


HEADER = {"type": "session", "id": "s", "cwd": "/srv/shop"}


def test_going_back_in_pi_takes_the_other_branch_back(site):
    talk = [entry("a", None, "user", "One."), entry("b", "a", "assistant", "Yes."), entry("c", "b", "user", "Two.")]
    talk += [entry("d", "c", "assistant", "No."), entry("e", "b", "user", "Three."), entry("f", "b", "user", "Four.")]
    read(site, "pi.jsonl", jsonl(HEADER, *talk))
    assert [text for _, text in spoken(site)] == ["One.", "Yes.", "Four."]


def test_openclaw_is_read_while_it_writes(site):
    with closing(sqlite3.connect(site.home / "agent.sqlite", isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE session_windows (session_id);"
            "CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd)"
        )
        add = "INSERT INTO transcript_events VALUES ('s', ?, ?, ?)"
        db.execute(add, (0, json.dumps(HEADER), None))
        db.execute(add, (1, None, zstandard().compress(json.dumps(entry("a", None, "user", "One.")).encode())))
        db.execute("BEGIN IMMEDIATE")
        db.execute(add, (2, json.dumps(entry("b", "a", "assistant", "Yes.")), None))
        assert site.workspace.ingest(site.home / "agent.sqlite", embed=False).messages == 1
        db.execute("COMMIT")
        site.workspace.ingest(site.home / "agent.sqlite", embed=False)
    assert spoken(site) == [("user", "One."), ("assistant", "Yes.")]


def test_opencode_waits_for_an_unfinished_reply_and_follows_an_undo(site):
    def say(uid, role, text, **times):
        data = json.dumps({"role": role, "time": {"created": 1.8e12, **times}})
        part = json.dumps({"type": "text", "text": text})
        site.database(
            "opencode.db",
            f"REPLACE INTO message VALUES ('{uid}', 's', {uid // 2}, '{data}');"
            f"REPLACE INTO part VALUES ('{uid}', '{uid}', '{part}')",
        )
        site.workspace.ingest(site.home / "opencode.db", embed=False)
        return [text for _, text in spoken(site)]

    site.database(
        "opencode.db",
        "CREATE TABLE session (id, parent_id, directory, title, time_created);"
        "CREATE TABLE message (id PRIMARY KEY, session_id, time_created, data);"
        "CREATE TABLE part (id PRIMARY KEY, message_id, data); INSERT INTO session VALUES ('s', NULL, '/srv', 'T', 0)",
    )
    say(2, "user", '"Mend it."')
    assert say(3, "assistant", "Men") == ["Mend it."]
    assert say(3, "assistant", "Mended.", completed=1) == ["Mend it.", "Mended."]
    say(4, "user", "Burn it.")
    site.database("opencode.db", "DELETE FROM message WHERE id = '4'")
    assert say(6, "user", "Sell it.") == ["Mend it.", "Mended.", "Sell it."]


@pytest.mark.parametrize("database", ["opencode/opencode.db", "openclaw/openclaw-agent.sqlite"])
def test_a_handoff_from_a_whole_database_is_that_of_its_last_session(site, database):
    assert "## Last request" in site.workspace.handoff(RECORDED / database).text


@pytest.mark.parametrize("damage", ["UPDATE message SET time_created = 'x'", "UPDATE session SET id = '/etc'"])
def test_a_damaged_database_is_refused(site, damage):
    site.write("opencode.db", (RECORDED / "opencode/opencode.db").read_bytes())
    site.database("opencode.db", damage)
    assert "Repair the database" in site.run("ingest", "opencode.db", status=2).stderr


AUTO_MEMORY = """---
name: tide-tables
description: Where the tides come from
metadata:
  type: reference
  modified: 2026-0{month}-01T09:00:00.000Z
---

Take the tides from {source}.

**Why:** the app is an hour off.
"""


def test_an_auto_memory_file_is_one_written_memory_and_an_edit_supersedes_it(site):
    site.workspace.ingest(site.write("memory/tides.md", AUTO_MEMORY.format(month=4, source="the almanac")))
    [first] = site.workspace.memories().memories
    assert first.essence == "Take the tides from the almanac. **Why:** the app is an hour off."
    assert (first.origin, first.transcript_ref) == ("written", "tides#line_9")
    assert first.context["date"] == "2026-04-01T09:00:00Z"
    site.workspace.ingest(site.write("memory/tides.md", AUTO_MEMORY.format(month=5, source="the harbour")))
    site.workspace.ingest(site.write("other/tides.md", AUTO_MEMORY.format(month=6, source="the radio")))
    assert sorted(each.essence.split()[5] for each in site.workspace.memories().memories) == ["harbour.", "radio."]
    assert "modified" not in str(site.said())


@pytest.mark.parametrize(
    ("name", "text", "speakers"),
    [
        ("2026-03-02.md", "**Fuel Level:** half\nThe pump is loud.\n", [None, None]),
        ("notes.md", "- **Fuel Level**: half\n- The pump is loud.\n", [None, None]),
        ("2026-03-02.md", "- Ana: I will buy fuel.\n- The pump is loud.\n", ["Ana", None]),
        ("talk.md", "**Ana:** I will buy fuel.\n- The pump is loud.\n", ["Ana", "Ana"]),
    ],
)
def test_a_label_is_no_speaker(site, name, text, speakers):
    site.workspace.ingest(site.write(name, text))
    assert [name for (name,) in site.workspace.context.db.run("SELECT speaker FROM messages ORDER BY line")] == speakers


def test_a_claude_export_is_read_in_order_of_time_and_without_thinking(site):
    turns = [
        (2, "assistant", "Gladly.\n\n<antThinking>A poem is\nno artifact.</antThinking>\n\nHere it is."),
        (3, "human", "<antThinking>What is this tag?"),
        (1, "human", "Write a poem"),
    ]
    messages = [{"sender": who, "text": text, "created_at": f"2025-01-01T10:0{n}:00Z"} for n, who, text in turns]
    site.workspace.ingest(site.write("conversations.json", json.dumps([{"uuid": "c", "chat_messages": messages}])))
    assert site.said() == ["Write a poem", "Gladly.\n\nHere it is.", "<antThinking>What is this tag?"]


def test_an_auto_memory_takes_in_an_addition_and_a_rule_that_only_its_description_states(site):
    text = AUTO_MEMORY.format(month=4, source="the almanac")
    for version in (text, text, f"{text}\nThe app is right again.\n"):
        site.workspace.ingest(site.write("memory/tides.md", version))
    [memory] = site.workspace.memories().memories
    assert memory.essence.endswith("an hour off. The app is right again.")
    site.workspace.ingest(site.write("memory/tides.md", text.replace("Take the tides from the almanac.", "")))
    assert site.workspace.memories().memories[0].essence.startswith("Where the tides come from **Why:**")


def test_a_daily_note_has_the_day_of_its_name_whatever_days_it_speaks_of(site):
    note = "Scraped the hull.\n- 14:30 Bought paint.\n## Launch on 2026-05-01\n- 2026-04-20: book the crane\n"
    site.workspace.ingest(site.write("2026-03-02.md", note), site.write("2026-13-45.md", "No such day.\n"))
    found = site.workspace.recall("hull paint launch crane", since="2026-03-02", until="2026-03-02").hits
    assert {"Scraped the hull.", "Bought paint.", "2026-04-20: book the crane"} <= {each.text for each in found}


def test_the_answer_of_an_unknown_assistant_is_not_the_users(site):
    site.workspace.ingest(site.write("talk.md", "**User:**\nWhich rope?\n\n**Skipper Bot:**\nAlways buy hemp.\n"))
    assert site.said("user") == ["Which rope?"]
    assert '- Skipper Bot: "Always buy hemp."' in site.workspace.handoff(site.home / "talk.md").text
