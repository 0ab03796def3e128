"""Files that are easy to misread."""

import json
import os
import time

import pytest
from helpers import Session, chat, jsonl

import capsulekit


def stored(site, name, text):
    site.workspace.ingest(site.write(name, text), embed=False)
    return site.said()


@pytest.mark.parametrize("tool", [7, {"name": "bash"}])
def test_a_tool_whose_name_is_no_text_does_not_stop_the_next_reading(site, tool):
    def event(kind, **data):
        return jsonl({"type": kind, "data": data, "id": kind})

    start = event("session.start", sessionId="s") + event("tool.execution_start", toolCallId="1", toolName=tool)
    stored(site, "events.jsonl", start + event("assistant.message", content="Sent."))
    grown = start + event("assistant.message", content="Sent.") + event("user.message", content="Thanks.")
    assert stored(site, "events.jsonl", grown)[-2:] == ["Sent.", "Thanks."]
    site.workspace.ingest((session := Session(site.home).user("Go on.").tool(tool, None)).path, embed=False)
    site.workspace.ingest(session.user("Stop.").path, embed=False)
    assert site.said()[-1] == "Stop."


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("a.md", "- [ ] Refund these orders:\n  - 4471", "1 open"),
        ("a.md", "# Not done\n- Refund 4471", "1 open, 0 closed"),
        ("a.csv", ",id,status\n0,4471,open\n1,4472,done", "1 open, 1 closed"),
        ("a.csv", "id,status\n1,pending\n2,failed\n3,running", "3 open"),
        (
            "a.json",
            json.dumps({name: [{"status": "open"}] for name in ("tickets", "refunds")}),
            "other lists (refunds)",
        ),
        ("a.csv", "id,status\n1,done\n2,done\n3,done\n4,open", "open: id=4"),
        ("a.json", '{"db_password": "hunter22xyz"}', "value=[REDACTED]"),
        ("a.json", '[{"smtp": {"user": "me", "password": "hunter22xyz"}}]', "me [REDACTED]"),
    ],
)
def test_records(site, name, text, wanted):
    site.write(name, text)
    assert wanted in site.section(source="records", path=name, limit=3)[1]


def test_a_text_log_keeps_what_only_looks_like_a_prefix(site):
    log = "Password: hunter22xyz\nSystem: Ubuntu 22.04\n2027-05-01 is the deadline\n2026-03-02 23:50 Wind\n00:10 Calm\n"
    assert stored(site, "log.txt", log) == ["[REDACTED]", "Ubuntu 22.04", "2027-05-01 is the deadline", "Wind", "Calm"]
    assert site.cited("log#line_5").time == "2026-03-03T00:10:00Z"


def test_odd_messages_are_kept_whole(site, tmp_path):
    asked = "What is <system-reminder> for? Never refund 4471."
    assert stored(site, "a.jsonl", chat(asked) + jsonl({"role": "user", "content": {"parts": ["Hi"]}})) == [asked, "Hi"]
    session = Session(tmp_path).agent("Hello").user("Paint the hull").agent("Primed")
    with session.path.open("a") as file:
        file.write(session.path.read_text().splitlines()[1] + "\n")
    site.workspace.ingest(session.path, embed=False)
    assert "Primed" in site.said()


def test_a_new_line_of_an_old_log_is_new(site):
    site.configure(memory={"retention": "30d"}, recall={"model": "none"})
    log = site.write("log.txt", "Old.\n")
    os.utime(log, (0, time.time() - 40 * 86400))
    site.workspace.ingest(log)
    stored(site, "log.txt", "Old.\nFresh.\n")
    assert site.workspace.consolidate().pruned == 1
    assert "Fresh." in site.said()


def test_a_forgotten_file_goes_with_its_versions_and_stays_gone(site):
    stored(site, "log.txt", "Private.\n")
    stored(site, "log.txt", "Title.\nPrivate.\n")
    site.workspace.forget("log~2")
    with pytest.raises(capsulekit.BadInput, match="was erased"):
        stored(site, "log.txt", "Another title.\nPrivate.\n")
    assert site.said() == []


def test_symbols_and_order_tell_memories_apart(site):
    for essence in (
        "status = 200",
        "status != 200",
        "Use C",
        "Use C#",
        "Backups ✅",
        "Backups ❌",
        "A of B is",
        "B of A is",
    ):
        site.workspace.remember(essence)
    assert site.workspace.memories().total == 8


def test_an_invoice_number_is_no_date(site):
    site.configure(recall={"model": "none"})
    site.workspace.remember("INV-2026-11 is paid")
    assert site.workspace.recall("is INV-2026-12 paid?").unmatched == ["INV-2026-12"]


def test_a_fix_raises_the_limit_that_cut_the_fact(site):
    site.write("a.csv", "id,status\n" + "".join(f"{4470 + n},open\n" for n in range(6)))
    site.section(source="records", path="a.csv", limit=2)
    assert site.workspace.trace("ticket 4475 is open", fix=True).fixed
    assert "4475" in site.wake()
