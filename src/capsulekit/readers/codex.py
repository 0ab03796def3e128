"""Codex rollouts. Speech is taken from events, which hold no injected text; calls from items where there are some."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from capsulekit.readers import About, Entry, Message, Origin, Record, Rewind, keep_latest, text_of
from capsulekit.readers.reader import Reader
from capsulekit.system.dates import moment
from capsulekit.text.markers import without_injections, without_private

_SPEECH = {"user_message": "user", "UserMessage": "user", "agent_message": "assistant", "AgentMessage": "assistant"}
_REFUSED = (
    r"(?:Script failed\n(?:.*\n){0,4})?(?:.* blocked by PreToolUse hook|(?:exec command|patch) rejected by user)"
    r'|exec_command failed for `(?s:.*)`: CreateProcess \{ message: "Rejected\('
)
_BROKEN_OFF = r"(?:Wall time: .*\n)?aborted by user|exec_command failed"
_STATUS = r'(?m)^(?:Process exited with code|Exit code:) (-?\d+)|"exit_code": ?(-?\d+)'
_CODE_MODE = "exec"


class CodexReader(Reader):
    client = "codex"
    tool_kinds = {
        **dict.fromkeys(("shell", "shell_command", "exec_command", "local_shell"), "shell"),
        "apply_patch": "edit",
        "read_file": "read",
        "update_plan": "todos",
        **dict.fromkeys(("spawn_agent", "send_input", "send_message", "followup_task", "resume_agent"), "other"),
        **dict.fromkeys(("wait", "wait_agent", "close_agent", "write_stdin", "request_user_input"), "other"),
        **dict.fromkeys(("grep_files", "tool_search", "web_search", "agent"), "other"),
    }

    is_helper: bool = False
    prompts: list[int] = []  # the lines of recent prompts
    calls: dict[str, str] = {}  # direct calls that have no result yet; for code mode, the script
    sub_agents: list[str] = []  # the ids of their threads
    began: float | None = None  # of an early rollout, whose records are bare items with no time

    @staticmethod
    def origin(record: Record, path: Path) -> Origin | None:
        if _is_early_header(record):
            return Origin(str(record["id"]), str(record["id"]))
        if record.get("type") != "session_meta" or not isinstance(meta := record.get("payload"), dict):
            return None
        thread = str(meta.get("id") or path.stem)
        if _is_helper(meta):
            session = str(meta.get("session_id") or meta.get("parent_thread_id") or thread)
            return Origin(f"{session}~agent-{thread}", session, is_helper=True)
        if base := meta.get("history_base"):
            position = min(max(int(base["end_ordinal_exclusive"]), 0), 2**48)
            return Origin(f"{thread}~rewind-{position}", thread, first_position=position)
        return Origin(thread, thread)

    @staticmethod
    def folder_in(record: Record) -> str:
        return text_of(record["payload"].get("cwd")) if record.get("type") in ("session_meta", "turn_context") else ""

    def read(self, line: int, record: Record) -> Iterable[Entry]:
        kind, payload = record.get("type"), record.get("payload")
        if not isinstance(payload, dict):
            return list(self._early(line, record))
        said = Message(line, "", "", moment(record.get("timestamp")), f"record {record.get('ordinal', line)}")
        if kind == "session_meta":
            self.is_helper = self.is_helper or _is_helper(payload)
            branch, folder = text_of((payload.get("git") or {}).get("branch")), text_of(payload.get("cwd"))
            return [About(branch or None, folder or None, is_scripted=payload.get("source") == "exec")]
        if kind == "compacted":
            return [said._replace(role="helper" if self.is_helper else "summary", text=text_of(payload.get("message")))]
        if kind == "event_msg":
            return list(self._event(said, payload["item"] if payload.get("type") == "item_completed" else payload))
        if kind == "response_item":
            return list(self._response(said, payload))
        return ()

    def sub_agent_files(self, path: Path, session: str) -> list[Path]:
        """Each is filed under the day on which it started, as sessions/2026/03/02, which may be a later one."""
        if not self.sub_agents:
            return []
        folders = [path.parent]
        if path.match("[0-9]*/[0-9]*/[0-9]*/*"):
            folders = [day for day in path.parents[3].glob("[0-9]*/[0-9]*/[0-9]*") if day >= path.parent]
        endings = tuple(f"-{thread}.jsonl{packed}" for thread in self.sub_agents for packed in ("", ".zst"))
        return sorted(file for folder in folders for file in folder.iterdir() if file.name.endswith(endings))

    def _early(self, line: int, record: Record) -> Iterator[Entry]:
        said = Message(line, "", text_of(record.get("content")), self.began, f"record {line}")
        if _is_early_header(record):
            self.began = moment(record["timestamp"])
            yield About(branch=text_of((record.get("git") or {}).get("branch")) or None)
        elif record.get("type") != "message":
            yield from self._response(said, record)
        elif said.text.startswith(("<environment_context>", "<user_instructions>")):
            if folder := re.search(r"<cwd>([^<>]{1,900})</cwd>", said.text):
                yield About(folder=folder[1])
        elif record["role"] in ("user", "assistant"):
            yield said._replace(role=record["role"], text=without_injections(said.text))

    def _event(self, said: Message, item: Record) -> Iterator[Entry]:
        kind = item.get("type", "")
        if kind in _SPEECH:
            text = text_of(item.get("message") or item.get("content"))
            said = said._replace(role="assistant", text=text)
            if _SPEECH[kind] == "user":
                self.prompts = [*self.prompts[-200:], said.line]
                said = said.prompt(without_injections(without_private(text).rpartition("## My request for Codex:")[2]))
            yield said._replace(role="helper") if self.is_helper else said
        elif kind == "thread_rolled_back" and item["num_turns"] > 0 and self.prompts:
            yield Rewind(line=self.prompts[-item["num_turns"] :][0])
            del self.prompts[-item["num_turns"] :]
        elif kind == "SubAgentActivity" and (thread := str(item.get("agent_thread_id"))) not in self.sub_agents:
            self.sub_agents = [*self.sub_agents[-100:], thread]
        elif kind in ("CommandExecution", "FileChange", "McpToolCall"):
            tool, arguments, output = _performed(item)
            if self.calls.pop(item["id"], None) is None:
                yield said.call(item["id"], tool, arguments, self.tool_kinds)
            yield said.result(item["id"], _outcome_of_item(item), output)

    def _response(self, said: Message, item: Record) -> Iterator[Entry]:
        kind = item.get("type")
        if kind == "custom_tool_call" and item["name"] == _CODE_MODE:
            self.calls[item["call_id"]] = item["input"][:2000]
            if plan := _plan_in(item["input"]):
                yield said.call(f"plan {item['call_id']}", "update_plan", {"plan": plan}, self.tool_kinds)
                yield said.result(f"plan {item['call_id']}", "ok", "")
        elif kind in ("function_call", "custom_tool_call"):
            self.calls[item["call_id"]] = ""
            arguments = json.loads(item["arguments"] or "{}") if kind == "function_call" else item["input"]
            space = str(item.get("namespace") or "")
            tool = f"{space.rstrip('_')}__{item['name']}" if space.startswith("mcp__") else item["name"]
            yield said.call(item["call_id"], tool, arguments, self.tool_kinds)
        elif kind in ("agent_message", "web_search_call"):  # outside text, which comes with no call
            tool, call_id = ("agent" if kind == "agent_message" else "web_search"), f"{said.uid} at {said.at}"
            yield said.call(call_id, tool, item.get("action") or {"from": item.get("author")}, self.tool_kinds)
            yield said.result(call_id, "ok", text_of(item.get("content")))
        elif kind == "local_shell_call":
            self.calls[item["call_id"]] = ""
            yield said.call(item["call_id"], "local_shell", item["action"], self.tool_kinds)
        elif kind in ("function_call_output", "custom_tool_call_output") and item["call_id"] in self.calls:
            script, output = self.calls.pop(item["call_id"]), text_of(item["output"])
            outcome = _outcome_of_output(output)
            if script and outcome == "refused":  # a refused inner call leaves no item of its own
                yield said.call(item["call_id"], _CODE_MODE, script, self.tool_kinds)
            if not script or outcome == "refused":
                yield said.result(item["call_id"], outcome, output)
        keep_latest(self.calls, 50)


def _is_early_header(record: Record) -> bool:
    return {"id", "timestamp"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}


def _is_helper(meta: Record) -> bool:
    source = meta.get("source")
    return meta.get("thread_source") == "subagent" or (isinstance(source, dict) and "subagent" in source)


def _performed(item: Record) -> tuple[str, object, str]:
    if item["type"] == "CommandExecution":
        return "shell", item, text_of(item.get("aggregated_output"))
    if item["type"] == "FileChange":
        return "apply_patch", {"path": "\n".join(item["changes"])}, text_of([item.get("stdout"), item.get("stderr")])
    output = text_of((item.get("result") or {}).get("content")) or str(item.get("error") or "")
    return f"mcp__{item['server']}__{item['tool']}", item.get("arguments"), output


def _outcome_of_item(item: Record) -> str:
    if item.get("status") == "declined":
        return "refused"
    failed = item.get("exit_code") or (item.get("result") or {}).get("isError")
    return "ok" if item.get("status") == "completed" and not failed else "error"


def _outcome_of_output(output: str) -> str:
    if re.match(_REFUSED, output):
        return "refused"
    if re.match(_BROKEN_OFF, output):
        return "error"
    if status := re.search(_STATUS, output):
        return "error" if int(status[1] or status[2]) else "ok"
    return "started" if "Process running with session ID" in output else "ok"


def _plan_in(script: str) -> list[dict[str, str]]:
    """In code mode the plan exists only as JavaScript."""
    if "update_plan(" not in script:
        return []
    steps = re.findall(r"""step"?: *(["'`])((?:\\.|(?!\1).)*+)\1, *"?status"?: *["'](\w+)""", script)
    return [{"step": step, "status": status} for _, step, status in steps]
