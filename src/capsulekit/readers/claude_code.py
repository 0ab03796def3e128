"""Claude Code's session files. Records are read in file order, since parallel calls branch the tree of parents."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from capsulekit.readers import About, Entry, Message, Origin, Record, Rewind, keep_latest, text_of
from capsulekit.readers.reader import Reader, files_in_session_folder, is_uuid
from capsulekit.system.dates import moment
from capsulekit.text.markers import sender_of, without_injections, without_private

_NOT_TYPED = (
    *("<command-", "<local-command-", "<bash-input>", "<bash-std", "<ide_", "<user-prompt-submit-hook>"),
    *("[Request interrupted", "Caveat: The messages below"),
)
# Commands that only work the client itself. Others are prompts, which stand for a skill or a file of commands.
_HOUSEKEEPING = (
    *("add-dir", "agents", "clear", "config", "context", "cost", "doctor", "effort", "exit", "export", "help", "hooks"),
    *("login", "logout", "mcp", "memory", "model", "permissions", "plugin", "quit", "rename", "resume", "rewind"),
    *("status", "theme", "usage"),
)
_LOCAL_TOOLS = (
    *("Agent", "Task", "TaskGet", "TaskOutput", "TaskStop", "SendMessage", "TeamCreate", "TeamDelete"),
    *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "EnterWorktree", "ExitWorktree", "Skill", "SlashCommand"),
    *("BashOutput", "KillShell", "LS", "LSP", "NotebookRead", "TodoRead", "ToolSearch", "WebFetch", "WebSearch"),
)
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle"}
_REJECTED = "The user doesn't want to proceed with this tool use."
_SENDERS = {"task-notification": "background task", "peer": "another agent", "coordinator": "another agent"}
_STARTED = r"(?:Command [^\n]{0,80}background[^\n]{0,20}ID:|Monitor started \(task) (\w+)"


class ClaudeCodeReader(Reader):
    client = "claude-code"
    tool_kinds = {
        **dict.fromkeys(("Bash", "Monitor"), "shell"),
        **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), "edit"),
        "Read": "read",
        **dict.fromkeys(("Grep", "Glob"), "search"),
        "TodoWrite": "todos",
        **dict.fromkeys(("TaskCreate", "TaskUpdate"), "task"),
        "TaskList": "task_list",
        **dict.fromkeys(_LOCAL_TOOLS, "other"),
    }
    side_folders = ("tool-results",)

    prompts: dict[str, tuple[int, str]] = {}  # the parent of each recent prompt, with the prompt's line and id
    calls: dict[str, str] = {}  # the tool of each call that awaits its result
    background: dict[str, str] = {}  # the call that started each task that still runs
    queue: list[str] = []  # typed while the agent was working
    taken_from_queue: list[str] = []
    place: tuple[str | None, str | None] = (None, None)  # the branch and the folder, as last given out
    is_local_command: bool = False  # the client has said so of the next one
    has_users_title: bool = False

    @staticmethod
    def origin(record: Record, path: Path) -> Origin | None:
        if not isinstance(record.get("type"), str) or not isinstance(session := record.get("sessionId"), str):
            return None
        if record.get("isSidechain") and (record.get("agentId") or path.stem.startswith("agent-")):
            return Origin(f"{session}~agent-{record.get('agentId') or path.stem[6:]}", session, is_helper=True)
        # A resumed session may start with records that still carry the old id.
        session = path.stem if is_uuid(path.stem) else session
        return Origin(session, session)

    @staticmethod
    def folder_in(record: Record) -> str:
        return text_of(record.get("cwd"))

    def read(self, line: int, record: Record) -> Iterable[Entry]:
        kind = record.get("type")
        if kind in ("user", "assistant"):
            return [*self._moved(record), *self._conversation(line, record)]
        if kind in _TITLES and (kind == "custom-title" or not self.has_users_title):
            self.has_users_title = kind == "custom-title"
            return [About(title=text_of(record.get(_TITLES[kind])) or None)]
        if kind == "queue-operation":
            return self._queue_operation(line, record)
        if kind == "attachment" and record["attachment"].get("type") == "queued_command":
            return self._taken_mid_turn(line, record, text_of(record["attachment"].get("prompt")))
        return ()

    def sub_agent_files(self, path: Path, session: str) -> list[Path]:
        return files_in_session_folder(path, session)

    def _moved(self, record: Record) -> Iterator[About]:
        """The folder stays the first, since a `cd` in the shell changes the later ones."""
        place = text_of(record.get("gitBranch")) or self.place[0], self.place[1] or text_of(record.get("cwd")) or None
        if place != self.place and not record.get("isSidechain"):
            self.place = place
            yield About(*place)

    def _conversation(self, line: int, record: Record) -> Iterator[Entry]:
        content = record["message"]["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        said = Message(line, "", "", moment(record.get("timestamp")), record.get("uuid"))
        texts = [block["text"] for block in blocks if block.get("type") == "text"]
        if texts and record["type"] == "user":
            yield from self._notified(said, "\n".join(texts))
        if texts and (not record.get("isMeta") or _sender(record) or sender_of(texts[0])):
            yield from self._speech(said, record, texts)
        if texts:
            self.is_local_command = texts[0].startswith(("<local-command-caveat>", "Caveat: The messages below"))
        for block in blocks:
            if block.get("type") == "tool_use":
                yield self._call(said, record, block)
            elif block.get("type") == "tool_result":
                yield from self._result(said, record, block)

    def _speech(self, said: Message, record: Record, texts: list[str]) -> Iterator[Entry]:
        if record.get("isSidechain"):
            yield said._replace(role="helper", text=without_injections("\n".join(texts)))
        elif record.get("isCompactSummary"):
            yield said._replace(role="summary", text="\n".join(texts))
        elif record["type"] == "assistant":
            if record["message"].get("model") != "<synthetic>":
                yield said._replace(role="assistant", text="\n".join(texts).strip())
        elif (said := said.prompt(self._prompt(texts), _sender(record))).role == "event":
            yield said
        elif said.text:
            if source := record.get("promptSource"):
                yield About(is_scripted=source == "sdk")
            if parent := record.get("parentUuid"):
                if parent in self.prompts and self.prompts[parent][1] != str(said.uid):
                    yield Rewind(line=self.prompts.pop(parent)[0])
                self.prompts.setdefault(parent, (said.line, str(said.uid)))
                keep_latest(self.prompts, 200)
            yield said

    def _prompt(self, texts: list[str]) -> str:
        """A slash command reads as it was typed."""
        if not texts[0].startswith("<command-"):
            return _typed(texts)
        name, arguments = (_inside(texts[0], tag) for tag in ("command-name", "command-args"))
        name = name.removeprefix("/")
        is_request = arguments if name == "compact" else name and not (self.is_local_command or name in _HOUSEKEEPING)
        return f"/{name} {arguments}".strip() if is_request else ""

    def _call(self, said: Message, record: Record, block: Record) -> Message:
        self.calls[str(block["id"])] = str(block["name"])
        keep_latest(self.calls, 100)
        if block["name"] == "ExitPlanMode" and (plan := text_of(block["input"].get("plan"))):
            role = "helper" if record.get("isSidechain") else "assistant"
            return said._replace(role=role, text=plan, uid=block["id"], kind="plan", call_id=block["id"])
        return said.call(block["id"], block["name"], block.get("input"), self.tool_kinds)

    def _result(self, said: Message, record: Record, block: Record) -> Iterator[Message]:
        tool, output = self.calls.pop(block["tool_use_id"], ""), text_of(block.get("content"))
        details = details if isinstance(details := record.get("toolUseResult"), dict) else {}
        failed, words = bool(block.get("is_error")), ""
        # Only the client itself words a built-in tool's error; an MCP server could imitate it.
        by_client = failed and bool(tool) and not tool.startswith("mcp__")
        refused = bool(record.get("toolDenialKind")) or (by_client and output.startswith((_REJECTED, "PreToolUse:")))
        if refused and output.startswith(_REJECTED):
            output, _, words = output.partition(" To tell you how to proceed, the user said:\n")
        outcome = "refused" if refused else "error" if failed or details.get("interrupted") else "ok"
        started = re.match(_STARTED, output) if self.tool_kinds.get(tool) == "shell" and not failed else None
        stated = details.get("backgroundTaskId") or (tool == "Monitor" and details.get("taskId"))
        if task := stated or (started and started[1]):
            outcome, self.background[task] = "started", block["tool_use_id"]
            keep_latest(self.background, 100)
        yield said.result(block["tool_use_id"], outcome, output)
        if isinstance(task := details.get("task"), dict) and "retrieval_status" in details:  # of the tool TaskOutput
            printed = text_of(task.get("output"))
            yield from self._ended(said, task["task_id"], task["status"], task.get("exitCode"), printed)
        if record.get("isSidechain"):
            return
        if tool == "AskUserQuestion" and not failed and (answered := re.findall(r'"([^"]+)"="([^"]*)"', output)):
            questions, words = map("\n".join, zip(*answered, strict=True))
            yield said._replace(role="assistant", text=questions, uid=f"question {block['tool_use_id']}")
        if words:
            yield said._replace(role="user", text=without_injections(words), uid=f"answer {block['tool_use_id']}")

    def _notified(self, said: Message, text: str) -> Iterator[Message]:
        """What a task itself has printed comes after the summary, and is not believed."""
        for head, summary in re.findall(r"(?s)<task-notification>(.{0,2000}?)<summary>(.{0,2000}?)</summary>", text):
            task, call = _inside(head, "task-id"), _inside(head, "tool-use-id")
            if self.tool_kinds.get(self.calls.get(call, "")) == "shell":  # its start is not on record
                self.background[task] = call
            code = re.search(r"exit code (\d{1,9})\)?$", summary)
            yield from self._ended(said, task, _inside(head, "status"), code and int(code[1]), summary)

    def _ended(self, said: Message, task: str, status: str, code: int | None, output: str) -> Iterator[Message]:
        if status not in ("", "pending", "running") and (call := self.background.pop(task, None)):
            yield said.result(call, "ok" if status == "completed" and not code else "error", output)

    def _queue_operation(self, line: int, record: Record) -> Iterable[Entry]:
        """A message that leaves the queue by "remove" was read mid-turn, and gets no user record."""
        operation = record.get("operation")
        if operation == "enqueue":
            self.queue = [*self.queue[-20:], text_of(record.get("content"))]
            return list(self._notified(Message(line, "", "", moment(record.get("timestamp"))), self.queue[-1]))
        if operation == "popAll":
            self.queue = []
        elif self.queue and (text := self.queue.pop(0)) and operation == "remove":
            return self._taken_mid_turn(line, record, text_of(record.get("content")) or text)
        return ()

    def _taken_mid_turn(self, line: int, record: Record, given: str) -> Iterator[Entry]:
        said = Message(line, "", "", moment(record.get("timestamp")), record.get("uuid") or "queued")
        yield from self._notified(said, given)
        text = without_private(_typed([given]))  # as the state keeps it
        if text in self.taken_from_queue:  # newer releases record it both ways
            self.taken_from_queue.remove(text)
        elif text and not re.fullmatch(r"/[\w:-]+", text) and not record.get("isSidechain"):
            self.taken_from_queue = [*self.taken_from_queue[-5:], text]
            stated = record.get("attachment") or record
            yield said.prompt(text, _sender(stated) or ("client" if stated.get("isMeta") else None))


def _sender(record: Record) -> str | None:
    """Who sent it, where the client says that the user did not."""
    origin = record.get("origin") or {}
    if record.get("wakeupSource") or record.get("scheduledTaskId") or origin.get("subkind") == "scheduled-trigger":
        return "cron"
    if (kind := origin.get("kind", "human")) != "human":
        return _SENDERS.get(kind, str(kind))
    return "client" if record.get("promptSource") == "system" else _SENDERS.get(record.get("commandMode", ""))


def _typed(texts: list[str]) -> str:
    kept = (text for text in map(without_injections, texts) if text not in ("", "Tool loaded."))
    return "\n".join(text for text in kept if not text.startswith(_NOT_TYPED))


def _inside(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0].strip()
