"""Claude Code's session files. Records are read in file order, since parallel calls branch the tree of parents."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from capsulekit.readers import Entry, Message, Origin, Record, Rewind, tool_calls
from capsulekit.readers.content import keep_latest, moment, text_of, without_injections
from capsulekit.readers.reader import Reader, files_in_session_folder, is_uuid

_NOT_TYPED = (
    *("<command-", "<local-command-", "<bash-input>", "<bash-std", "<task-notification>", "<agent-notification>"),
    *("<ide_", "<user-prompt-submit-hook>", "<teammate-message", "[Request interrupted", "Caveat: The messages below"),
)
_REJECTED = "The user doesn't want to proceed with this tool use."


class ClaudeCodeReader(Reader):
    tool_kinds: ClassVar[Mapping[str, str]] = {
        "Bash": "shell",
        **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), "edit"),
        "Read": "read",
        **dict.fromkeys(("Grep", "Glob"), "search"),
        "TodoWrite": "todos",
        **dict.fromkeys(("TaskCreate", "TaskUpdate"), "task"),
        "SendMessage": "other",
    }
    side_folders: ClassVar[tuple[str, ...]] = ("tool-results",)

    prompts: dict[str, tuple[int, str]] = {}  # the parent of each recent prompt, with the prompt's line and id
    calls: dict[str, str] = {}  # the tool of each call that awaits its result
    queue: list[str] = []  # typed while the agent was working
    taken_from_queue: list[str] = []

    @staticmethod
    def origin(record: Record, path: Path) -> Origin | None:
        if not isinstance(record.get("type"), str) or not isinstance(session := record.get("sessionId"), str):
            return None
        if record.get("isSidechain") and (record.get("agentId") or path.stem.startswith("agent-")):
            return Origin(f"{session}~agent-{record.get('agentId') or path.stem[6:]}", session, is_helper=True)
        # A resumed session may start with records that still carry the old id.
        session = path.stem if is_uuid(path.stem) else session
        return Origin(session, session)

    def read(self, line: int, record: Record) -> Iterable[Entry]:
        kind = record.get("type")
        if kind in ("user", "assistant"):
            return list(self._conversation(line, record))
        if kind == "queue-operation":
            return self._queue_operation(line, record)
        if kind == "attachment" and record["attachment"].get("type") == "queued_command":
            return self._taken_mid_turn(line, record, text_of(record["attachment"].get("prompt")))
        return ()

    def sub_agent_files(self, path: Path, session: str) -> list[Path]:
        return files_in_session_folder(path, session)

    def _conversation(self, line: int, record: Record) -> Iterator[Entry]:
        content = record["message"]["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        said = Message(line, "", "", moment(record.get("timestamp")), record.get("uuid"))
        texts = [block["text"] for block in blocks if block.get("type") == "text"]
        if texts and not record.get("isMeta"):
            yield from self._speech(said, record, texts)
        for block in blocks:
            if block.get("type") == "tool_use":
                yield self._call(said, record, block)
            elif block.get("type") == "tool_result":
                yield from self._result(said, record, block)

    def _speech(self, said: Message, record: Record, texts: list[str]) -> Iterator[Entry]:
        if record.get("isCompactSummary"):
            yield said._replace(role="summary", text="\n".join(texts))
        elif record.get("isSidechain"):
            yield said._replace(role="helper", text=without_injections("\n".join(texts)))
        elif record["type"] == "assistant":
            if record["message"].get("model") != "<synthetic>":
                yield said._replace(role="assistant", text="\n".join(texts).strip())
        elif (record.get("origin") or {}).get("kind", "human") == "human" and (text := _typed(texts)):
            if parent := record.get("parentUuid"):
                if parent in self.prompts and self.prompts[parent][1] != str(said.uid):
                    yield Rewind(line=self.prompts.pop(parent)[0])
                self.prompts.setdefault(parent, (said.line, str(said.uid)))
                keep_latest(self.prompts, 200)
            yield said._replace(role="user", text=text)

    def _call(self, said: Message, record: Record, block: Record) -> Message:
        self.calls[block["id"]] = block["name"]
        keep_latest(self.calls, 100)
        if block["name"] == "ExitPlanMode" and (plan := text_of(block["input"].get("plan"))):
            return said._replace(
                role="helper" if record.get("isSidechain") else "assistant", text=plan, uid=block["id"]
            )
        return tool_calls.call(said, block["id"], block["name"], block.get("input"), self.tool_kinds)

    def _result(self, said: Message, record: Record, block: Record) -> Iterator[Message]:
        tool, output = self.calls.pop(block["tool_use_id"], ""), text_of(block.get("content"))
        failed, words = bool(block.get("is_error")), ""
        # Only the client itself words a built-in tool's error; an MCP server could imitate it.
        by_client = failed and bool(tool) and not tool.startswith("mcp__")
        refused = bool(record.get("toolDenialKind")) or (by_client and output.startswith((_REJECTED, "PreToolUse:")))
        if refused and output.startswith(_REJECTED):
            output, _, words = output.partition(" To tell you how to proceed, the user said:\n")
        elif tool == "AskUserQuestion" and not failed:
            words = "\n".join(f"{question} {answer}" for question, answer in re.findall(r'"([^"]+)"="([^"]*)"', output))
        outcome = "refused" if refused else "error" if failed else "ok"
        yield tool_calls.result(said, block["tool_use_id"], outcome, output)
        if words and not record.get("isSidechain"):
            yield said._replace(role="user", text=without_injections(words), uid=f"answer {block['tool_use_id']}")

    def _queue_operation(self, line: int, record: Record) -> Iterable[Entry]:
        """A message that leaves the queue by "remove" was read mid-turn, and gets no user record."""
        operation = record.get("operation")
        if operation == "enqueue":
            self.queue = [*self.queue[-20:], text_of(record.get("content"))]
        elif operation == "popAll":
            self.queue = []
        elif self.queue and (text := self.queue.pop(0)) and operation == "remove":
            return self._taken_mid_turn(line, record, text_of(record.get("content")) or text)
        return ()

    def _taken_mid_turn(self, line: int, record: Record, text: str) -> Iterable[Entry]:
        text = _typed([text])
        if text in self.taken_from_queue:  # newer releases record it both ways
            self.taken_from_queue.remove(text)
            return ()
        if not text or re.fullmatch(r"/[\w:-]+", text) or record.get("isSidechain"):
            return ()
        self.taken_from_queue = [*self.taken_from_queue[-5:], text]
        return [Message(line, "user", text, moment(record.get("timestamp")), record.get("uuid") or "queued")]


def _typed(texts: list[str]) -> str:
    return "\n".join(text for text in map(without_injections, texts) if text and not text.startswith(_NOT_TYPED))
