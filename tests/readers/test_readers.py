import io
import json
import lzma
import zipfile

import pytest
from helpers import RECORDED, SHARED, Session, jsonl, needs_shared

from capsulekit import BadInput

VAT, DELEGATE, LEFT = "Set VAT to 21% in cart.py and run the tests.", "Delegate a count of the files.", "What is left?"
FIRST, SECOND, NEW, CLEAR = "First question.", "Second question.", "Replacement question.", "After the clear."
COMPACT = "/compact keep the VAT decision"
TYPED = {
    "claude-code/headless": [VAT, DELEGATE, LEFT, "Keep going.", "Try another way.", "Wrap up.", COMPACT],
    "claude-code/interactive": [FIRST, NEW, CLEAR],
    "claude-code/old-2.1.50": [VAT, LEFT],
    "codex/headless": [VAT, VAT, "Keep going.", DELEGATE],
    "codex/interactive": [FIRST, SECOND, NEW, CLEAR],
    "codex/old-0.120.0": [VAT, "Keep going."],
    "gemini-cli/headless": [VAT, DELEGATE, "Keep going.", LEFT],
    "gemini-cli/interactive": [FIRST, SECOND, "Third question.", NEW, CLEAR],
}


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("folder", TYPED)
def test_each_typed_message_is_stored_once_and_nothing_injected(site, folder, backwards):
    files = sorted((RECORDED / folder).rglob("*.jsonl"), reverse=backwards)
    added = site.workspace.ingest(*files)
    assert sorted(site.said("user")) == sorted(TYPED[folder])
    assert (added.messages, added.skipped_lines) == (len(site.said()), 0)
    spoken = "".join(site.said("user") + site.said("assistant"))
    assert not any(mark in spoken for mark in ("CTX-", "MOCK-SUMMARY", "STOP-REASON", "rewound", "SUBTASK"))
    again = site.workspace.ingest(*files)
    assert (again.transcripts, again.messages) == (0, 0)


@pytest.mark.parametrize("folder", TYPED)
def test_a_file_read_as_it_grows_gives_the_same_messages(site, tmp_path, folder):
    files = [file for file in (RECORDED / folder).glob("*.jsonl") if file.name != "hook_payloads.jsonl"]
    whole = max(files, key=lambda file: file.stat().st_size)
    content, growing = whole.read_bytes(), tmp_path / whole.name
    for end in [*range(1500, len(content), 701), len(content)]:
        growing.write_bytes(content[:end])
        site.workspace.handoff(growing)
    stepwise, entries = site.said(), site.workspace.look().text.partition("## Last request")[2]
    other = type(site)(tmp_path / "other")
    other.workspace.handoff(growing)
    assert stepwise == other.said()
    assert entries == other.workspace.look().text.partition("## Last request")[2]


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini-cli"])
def test_tool_calls_keep_their_outcome(site, client):
    site.workspace.ingest(RECORDED / client / "headless")
    outcomes = site.workspace.context.db.run(
        "SELECT c.text, r.kind FROM messages c JOIN messages r ON r.call_id = c.call_id "
        "WHERE c.role = 'call' AND r.role = 'result'"
    )
    for command, expected in (("cat cart.py", "ok"), ("exit 3", "error"), ("send-invoice", "refused")):
        assert {outcome for text, outcome in outcomes if command in text} == {expected}
    assert any("MOCK-SUMMARY" in text for text in site.said("summary"))


def test_a_message_typed_mid_turn_is_kept_once(site, tmp_path):
    session = Session(tmp_path).user("Start.")
    queue = {"type": "queue-operation", "sessionId": session.id}
    with session.path.open("a") as file:
        file.write(jsonl(queue | {"operation": "enqueue", "content": "Don't commit."}, queue | {"operation": "remove"}))
        file.write(jsonl({"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Don't commit."}}))
    site.workspace.ingest(session.path)
    assert site.said("user") == ["Start.", "Don't commit."]


def test_older_codex_rewinds_and_older_gemini_files(site):
    def event(kind, **fields):
        return {"type": "event_msg", "payload": {"type": kind, **fields}}

    meta = {"type": "session_meta", "payload": {"id": "thread"}}
    turns = [event("user_message", message=text) for text in ("IDE state\n## My request for Codex:\nKept", "Dropped")]
    site.write("in/a.jsonl", jsonl(meta, *turns, event("thread_rolled_back", num_turns=1)))
    header = {"sessionId": "chat", "projectHash": "0"}
    old = {"id": "1", "type": "user", "content": "Old", "timestamp": "2026-03-02T10:00:00Z"}
    site.write("in/b.json", json.dumps(header | {"messages": [old]}, indent=2))
    site.write("in/b.jsonl", jsonl(header, old, old | {"id": "2", "content": "Resumed"}))
    site.workspace.ingest(site.home / "in")
    assert site.said("user") == ["Kept", "Old", "Resumed"]


def chatgpt(name, *nodes, current=None):
    mapping = {
        key: {
            "parent": parent,
            "message": {"author": {"role": role}, "create_time": 1.7e9 + n, "content": {"parts": [text]}},
        }
        for n, (key, parent, role, text) in enumerate(nodes)
    }
    return {"conversation_id": name, "title": None, "mapping": mapping, "current_node": current}


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_an_export_keeps_its_numbers_when_the_thread_changes(site):
    start, first, second = ("q", None, "user", "Why?"), ("a", "q", "assistant", "One"), ("b", "q", "assistant", "Two")
    site.workspace.ingest(site.write("old.json", json.dumps([chatgpt("c", start, first, current="a")])))
    later = site.write("new.json", json.dumps([chatgpt("c", start, first, second, current="dangling")]))
    assert site.workspace.ingest(later).messages == 1
    assert site.workspace.ingest(later, site.home / "old.json").messages == 0
    assert site.said() == ["Why?", "Two"]
    assert [site.cited(f"c#line_{n}").text for n in (1, 2, 3)] == ["Why?", "One", "Two"]
    assert site.cited("c#line_1").time == "2023-11-14T22:13:20Z"


def test_shards_in_a_zip_in_a_zip_and_a_claude_export(site):
    shards = {f"conversations-00{n}.json": json.dumps([chatgpt(f"c{n}", ("q", None, "user", f"Q{n}"))]) for n in (0, 1)}
    site.write("in/portal.zip", zipped(**{"User Online Activity/Conversations_1-chatgpt-0001.zip": zipped(**shards)}))
    turns = [
        {"uuid": "1", "parent_message_uuid": "0", "sender": "human", "text": "Edited away"},
        {"uuid": "2", "parent_message_uuid": "0", "sender": "human", "text": "Q2"},
        {
            "uuid": "3",
            "parent_message_uuid": "2",
            "sender": "assistant",
            "content": [{"type": "thinking", "text": "hm"}],
        },
    ]
    site.write("in/conversations.json", json.dumps([{"uuid": "d", "chat_messages": turns}, {"mapping": 7, "id": "x"}]))
    added = site.workspace.ingest(site.home / "in")
    assert sorted(site.said()) == ["Q0", "Q1", "Q2"]
    assert "conversation 2 skipped" in added.problems[0].cause


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("bomb.zip", zipped(**{"conversations.json": b" " * 2**27}), "unzips to over"),
        ("cut.zip", zipped(**{"conversations.json": "[]"})[:40], "zip cannot be read"),
        ("deep.json", "[" * 100_000, "nested over 200"),
        ("cut.json", '[{"role": "user", "content": "Hel', "not valid JSON"),
        ("huge.json", '[{"role": "user", "content": "' + "x" * 2**25, "32 MiB"),
        ("wide.txt", "User: hello".encode("utf-16"), "not UTF-8"),
        ("settings.json", '{"theme": "dark"}', "no messages"),
        ("script.py", "print(1)", "no transcript"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_a_file_past_a_limit_or_of_no_known_kind_is_refused_by_name(site, name, content, cause):
    with pytest.raises(BadInput, match=f"{name}: .*{cause}"):
        site.workspace.ingest(site.write(name, content))


@pytest.mark.parametrize(
    "written",
    ["2026-03-02T14:05:00Z", "2026-03-02 15:05+01:00", "2 March 2026 14:05", "Mar 2, 2026 2:05 PM", "02.03.2026 14:05"],
)
def test_dates_as_people_write_them(site, written):
    site.write("in/a.jsonl", jsonl({"Role": "User", "Content": "Hello", "Timestamp": written}))
    site.write("in/b.txt", f"\ufeffMy log\r\n\r\n[{written}] Ada: Hello\r\n")
    site.workspace.ingest(site.home / "in")
    for ref, speaker in (("a#line_1", "user"), ("b#line_3", "Ada")):
        line = site.cited(ref)
        assert (line.speaker, line.text, line.time) == (speaker, "Hello", "2026-03-02T14:05:00Z")


def test_an_ambiguous_date_asks_and_loses_nothing(site):
    site.write("log.txt", "Log\n02/03/2026 Left port.\n")
    assert "line 2, the date '02/03/2026' can be read two ways" in site.run("ingest", "log.txt", status=2).stderr
    site.run("ingest", "log.txt", "--day-first")
    assert site.said() == ["Log", "Left port."]
    assert site.cited("log#line_2").time.startswith("2026-03-02")


def test_a_markdown_log_carries_dates_and_speakers_and_joins_wrapped_lines(site):
    wrapped = "The pump was loud for the whole of the first watch, and the bearing ran\nhot to the touch."
    text = f"# Trial of 2 March 2026\n\n**User:** Report?\n\n## Assistant\n{wrapped}\n- 14:05 Decision: slow down\n"
    site.workspace.ingest(site.write("trial.md", text))
    lines = [
        (line.transcript_ref[-1], line.speaker, line.text, line.time) for line in site.workspace.show("trial").lines
    ]
    assert lines[1:] == [
        ("3", "user", "Report?", "2026-03-02T00:00:00Z"),
        ("6", "assistant", wrapped.replace("\n", " "), "2026-03-02T00:00:00Z"),
        ("8", "log", "Decision: slow down", "2026-03-02T14:05:00Z"),
    ]


def test_our_own_wake_text_is_never_the_users(site):
    site.workspace.note("rule", "Never refund twice")
    woken = site.wake()
    prompts = (woken, f"{woken}\nDo the next thing.", f"Go on.\n\n<stdin>\n{woken}</stdin>")
    site.write("in/a.jsonl", jsonl(*({"role": "user", "content": prompt} for prompt in prompts)))
    site.write("in/b.log", f"Started.\n{woken}\nEnded.\n")
    site.workspace.ingest(site.home / "in")
    assert site.said() == ["Do the next thing.", "Go on.", "Started.", "Ended."]


@needs_shared
@pytest.mark.long
def test_real_transcripts_keep_every_typed_message_once(site, tmp_path):
    typed = []
    for packed in sorted((SHARED / "resets").glob("*.xz"))[:12]:
        content = lzma.decompress(packed.read_bytes())
        site.write(f"in/{packed.stem}", content)
        prompts = (record for record in map(json.loads, content.splitlines()) if record["type"] == "user")
        texts = (
            each["message"]["content"] for each in prompts if not (each.get("isMeta") or each.get("isCompactSummary"))
        )
        typed += [text.strip() for text in texts if isinstance(text, str) and text[0] not in "<["]
    added = site.workspace.ingest(site.home / "in", SHARED / "exports")
    everything = [text for (text,) in site.workspace.context.db.run("SELECT text FROM messages WHERE role = 'user'")]
    assert (added.transcripts, added.problems) == (15, [])
    assert all(everything.count(text) == typed.count(text) for text in typed if "@" not in text)


def codex_items(site, *items):
    meta = {"type": "session_meta", "payload": {"id": "thread"}}
    site.workspace.ingest(site.write("a.jsonl", jsonl(meta, *({"type": "response_item", "payload": i} for i in items))))
    return site.workspace.context.db.run("SELECT kind, text FROM messages WHERE role = 'result' ORDER BY id")


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        ("Wall time: 1.5 seconds\naborted by user", "error"),
        ("aborted by user after 9.0s", "error"),
        ('exec_command failed for `sh -c \'a\nb\'`: CreateProcess { message: "Rejected(\\"no\\")" }', "refused"),
        ('exec_command failed for `make`: ProcessFailed { message: "gone" }', "error"),
        ("Wall time: 0.1 seconds\nProcess exited with code 0\nOutput:\naborted by user", "ok"),
    ],
)
def test_a_codex_call_that_was_broken_off_or_rejected_is_not_done(site, output, outcome):
    call = {"type": "function_call", "name": "exec_command", "arguments": '{"cmd": "make"}', "call_id": "c"}
    [(kind, _)] = codex_items(site, call, {"type": "function_call_output", "call_id": "c", "output": output})
    assert kind == outcome


def test_a_codex_sub_agents_report_and_a_web_search_are_results(site):
    report = {"type": "agent_message", "author": "/root/a", "content": [{"type": "input_text", "text": "Two masts."}]}
    search = {"type": "web_search_call", "action": {"type": "search", "query": "ketch"}}
    assert [text for _, text in codex_items(site, report, search)] == ["Two masts.", ""]


def test_a_gemini_command_is_stored_as_it_was_typed(site):
    prompt = {"id": "1", "type": "user", "content": "Look closely at the keel.", "displayContent": "/inspect keel"}
    site.workspace.ingest(site.write("b.jsonl", jsonl({"sessionId": "chat", "projectHash": "0"}, prompt)))
    assert site.said("user") == ["/inspect keel"]
