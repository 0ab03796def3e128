"""A transcript format is one file and one line in the catalog."""

import shutil
from typing import ClassVar

import pytest
from helpers import RECORDED, jsonl

from capsulekit.readers import Message, Origin, reader
from capsulekit.readers.reader import Reader


class RadioReader(Reader):
    tool_kinds: ClassVar = {"scribble": "edit"}

    calls: int = 0

    @staticmethod
    def origin(record, path):
        return Origin(record["callsign"], record["callsign"]) if "callsign" in record else None

    def read(self, line, record):
        said = Message(line, "user", record.get("over", ""))
        if "wrote" not in record:
            return [said]
        self.calls += 1
        call = said.call(str(self.calls), "scribble", {"path": record["wrote"]}, self.tool_kinds)
        return [call, said.result(str(self.calls), "ok", "")]


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.setitem(reader.READERS, "Radio", f"{__name__}:RadioReader")
    reader.readers.cache_clear()
    yield
    reader.readers.cache_clear()


def test_it_is_recognised_names_its_tools_and_keeps_its_state(site, registered):
    records = [{"callsign": "albatross", "over": "Mend the sail."}, {"wrote": "sail.md"}]
    site.workspace.handoff(site.write("radio.jsonl", jsonl(*records)))
    text = site.workspace.handoff(site.write("radio.jsonl", jsonl(*records, {"wrote": "mast.md"}))).text
    assert "## Files changed\n- mast.md, sail.md" in text
    call_ids = site.workspace.context.db.run("SELECT call_id FROM messages WHERE role = 'call' ORDER BY id")
    assert call_ids == [("1",), ("2",)]


def test_a_codex_sub_agent_is_found_in_the_folder_of_a_later_day(site):
    days = {"*-01a2ae31-5ac3*": "25", "*-01a2ae31-81f4*": "26", "*-01a2ae31-8bf9*": "26"}
    copies = []
    for pattern, day in days.items():
        folder = site.home / "sessions/2026/12" / day
        folder.mkdir(parents=True, exist_ok=True)
        copies.append(shutil.copy(next((RECORDED / "codex/headless").glob(pattern)), folder))
    site.workspace.handoff(copies[0])
    assert site.workspace.context.db.run("SELECT is_helper FROM transcripts ORDER BY id") == [(0,), (1,)]
