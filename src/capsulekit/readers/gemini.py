"""Gemini CLI's chats: a log of changes, in which a message is written again as its calls progress."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from capsulekit.readers import About, Entry, Message, Origin, Record, Rewind, keep_latest, text_of
from capsulekit.readers.reader import Reader, files_in_session_folder
from capsulekit.system.dates import moment
from capsulekit.text.markers import without_injections

_IN_THE_BACKGROUND = r"\ACommand (?:is running in|moved to) background|(?m:^Background PIDs: \d)"


class GeminiReader(Reader):
    client = "gemini"
    tool_kinds = {
        "run_shell_command": "shell",
        **dict.fromkeys(("replace", "write_file"), "edit"),
        "read_file": "read",
        **dict.fromkeys(("grep_search", "search_file_content", "glob"), "search"),
        "write_todos": "todos",
        **dict.fromkeys(("google_web_search", "web_fetch", "save_memory", "ask_user", "activate_skill"), "other"),
        **dict.fromkeys(("invoke_agent", "codebase_investigator", "complete_task", "update_topic"), "other"),
        **dict.fromkeys(("enter_plan_mode", "exit_plan_mode", "take_snapshot", "tracker_visualize"), "other"),
        **dict.fromkeys(("tracker_create_task", "tracker_update_task", "tracker_add_dependency"), "other"),
        "tracker_list_tasks": "other",
    }

    is_helper: bool = False
    in_copies: bool = False  # between a summary and the change that ends a compression
    seen: dict[str, None] = {}

    @staticmethod
    def origin(record: Record, path: Path) -> Origin | None:
        if "projectHash" not in record or not isinstance(session := record.get("sessionId"), str):
            return None
        if record.get("kind") == "subagent":
            return Origin(f"{path.parent.name}~agent-{session}", path.parent.name, is_helper=True)
        return Origin(session, session)

    def read(self, line: int, record: Record) -> Iterable[Entry]:
        if "$rewindTo" in record:
            return [Rewind(uid=str(record["$rewindTo"]))]
        if "type" not in record:
            self.is_helper = self.is_helper or record.get("kind") == "subagent"
            self.in_copies = False
            title = text_of((record.get("$set") or {}).get("summary"))
            return [About(title=title)] if title else ()  # other changes are to the model's context, not to the talk
        events = [event for event in self._message(line, record) if event.uid not in self.seen and event.text]
        self.seen.update(dict.fromkeys(event.uid or "" for event in events))
        keep_latest(self.seen, 100)
        return events

    def sub_agent_files(self, path: Path, session: str) -> list[Path]:
        return files_in_session_folder(path, session)

    def _message(self, line: int, record: Record) -> Iterator[Message]:
        text = without_injections(text_of(record.get("content")))
        said = Message(line, "", text, moment(record.get("timestamp")), record["id"])
        if record["type"] == "user" and "<state_snapshot>" in text and "displayContent" not in record:
            self.in_copies = True
            yield said._replace(role="summary")
        elif self.in_copies and not record.keys() & {"displayContent", "model", "tokens"}:
            return
        elif record["type"] == "user":
            yield said._replace(role="helper" if self.is_helper else "user", text=_typed(text, record))
        elif record["type"] == "gemini":
            yield said._replace(role="helper" if self.is_helper else "assistant")
            for call in record.get("toolCalls") or ():
                yield said.call(call["id"], call["name"], call.get("args"), self.tool_kinds)
                if ending := ending_of(call):
                    outcome, output = ending
                    yield said.result(call["id"], outcome, output or outcome)


def ending_of(call: Record) -> tuple[str, str] | None:
    is_over = call.get("status") in ("success", "error", "cancelled")
    return ending_told(call["name"], call["status"], _response(call)) if is_over else None


def ending_told(tool: str, status: str, output: str) -> tuple[str, str]:
    """The outcome of a call, which the status alone does not tell, and its bare output."""
    output = re.sub(r"</?untrusted_context>|(?m:^Process Group PGID: \d+$)", "", output).strip()
    if status != "success":
        refused = output.startswith(("Tool execution blocked", "Tool execution denied")) or "User denied" in output[:60]
        return "refused" if refused else "error", output
    if GeminiReader.tool_kinds.get(tool) != "shell":
        return "ok", output
    failed = re.search(r"(?m)^(?:Exit Code: -?[1-9]|Signal: \d|Command was (?:automatically )?cancelled)", output)
    if not failed and re.search(_IN_THE_BACKGROUND, output):  # how it ends is never told
        return "started", output
    return "error" if failed else "ok", output.removeprefix("Output: ")


def _response(call: Record) -> str:
    responses = (part.get("functionResponse", {}).get("response", {}) for part in call.get("result") or ())
    return text_of([response.get("output") or response.get("error") for response in responses])


def _typed(text: str, record: Record) -> str:
    """A stop hook's reason looks like a prompt but shows as the one before. An @file or a /command is expanded."""
    shown = without_injections(text_of(record.get("displayContent")))
    return text if not shown else shown if text.startswith(shown) or "@" in shown or shown[0] == "/" else ""
