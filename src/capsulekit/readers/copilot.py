"""GitHub Copilot CLI's event logs. A sub-agent's events are among its session's."""

import re
from collections.abc import Iterator
from pathlib import Path

from capsulekit.readers import About, Entry, Message, Origin, Record, Rewind, keep_latest, text_of
from capsulekit.readers.reader import Reader
from capsulekit.system.dates import moment
from capsulekit.text.markers import without_injections

_FROM_A_HOOK = r'\n\nTool "[^"\n]+" \w+\. Additional guidance from '
_MOVES = ("session.start", "session.resume", "session.context_changed")
_RUNS_ON = r"<command (?=[^<>]*>\s*\Z)[^<>]*shellId: ([^\s<>]+)"


class CopilotReader(Reader):
    client = "copilot"
    tool_kinds = {
        "bash": "shell",
        **dict.fromkeys(("edit", "create", "apply_patch"), "edit"),
        "view": "read",
        **dict.fromkeys(("grep", "rg", "glob"), "search"),
        **dict.fromkeys(("read_bash", "task", "sql"), "other"),
    }

    calls: dict[str, str] = {}  # the tool of each recent one
    background: dict[str, str] = {}  # by its shell, the call that started each command that still runs

    @staticmethod
    def origin(record: Record, path: Path) -> Origin | None:
        session = record.get("type") == "session.start" and record["data"]["sessionId"]
        return Origin(str(session), str(session)) if session else None

    @staticmethod
    def folder_in(record: Record) -> str:
        data = record["data"] if record["type"] in _MOVES else {}
        return text_of((data.get("context") or data).get("cwd"))

    def read(self, line: int, record: Record) -> Iterator[Entry]:
        kind, data, is_helper = record["type"], record.get("data") or {}, "agentId" in record
        text = without_injections(text_of(data.get("content")))
        said = Message(line, "", text, moment(record.get("timestamp")), record["id"])
        if kind == "assistant.message":
            yield said._replace(role="helper" if is_helper else "assistant")
        elif is_helper and not kind.startswith("tool."):
            return
        elif kind == "user.message":
            yield said.prompt(text, "client" if data.get("source") or data.get("isAutopilotContinuation") else None)
        elif kind == "tool.execution_start":
            self.calls[str(data["toolCallId"])] = str(data["toolName"])
            keep_latest(self.calls, 100)
            yield said.call(data["toolCallId"], data["toolName"], data.get("arguments"), self.tool_kinds)
        elif kind == "tool.execution_complete":
            yield self._result(said, data)
        elif kind == "system.notification" and (call := self.background.pop(data["kind"].get("shellId"), None)):
            yield said.result(call, "ok" if data["kind"].get("exitCode") == 0 else "error", text)
        elif kind == "session.compaction_complete" and data["success"]:
            yield said._replace(role="summary", text=text_of(data.get("summaryContent")))
        elif kind == "session.snapshot_rewind":
            yield Rewind(uid=data["upToEventId"])
        elif kind in (*_MOVES, "session.title_changed"):
            place = data.get("context") or data
            yield About(place.get("branch"), place.get("cwd"), place.get("title"))

    def _result(self, said: Message, data: Record) -> Message:
        call, error = data["toolCallId"], data.get("error") or {}
        told = re.split(_FROM_A_HOOK, text_of((data.get("result") or {}).get("content") or error.get("message")))[0]
        outcome, output = ending_of(told, is_success=data["success"], is_shell=self.calls.get(call) == "bash")
        if outcome == "started" and (shell := re.search(_RUNS_ON, output)):
            self.background[shell[1]] = str(call)
            keep_latest(self.background, 100)
        return said.result(call, "refused" if error.get("code") in ("denied", "rejected") else outcome, output)


def ending_of(output: str, *, is_success: bool, is_shell: bool) -> tuple[str, str]:
    """To Copilot, any command that ran is a success."""
    if is_success and is_shell:
        is_ok = re.search(r"exit code 0>\s*\Z", output)
        return "ok" if is_ok else "started" if re.search(_RUNS_ON, output) else "error", output
    return "ok" if is_success else "error", output
