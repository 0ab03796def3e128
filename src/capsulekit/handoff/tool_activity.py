"""What a session's tool calls add up to: files, names, to-dos, outward actions, and the last unresolved error."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from capsulekit.handoff.outward_actions import outward_actions
from capsulekit.store.messages import MessageRow
from capsulekit.text.lines import clip, flatten

_NAME = (
    r"\b[\w-]{2,80}\.(?:go|py|tsx?|jsx?|md|json|toml|ya?ml|sh|rs|rb|java|kt|swift|c|h|cc|cpp|cs|php|sql|html|css|txt)\b"
    r"|\b[A-Za-z][a-z0-9]+(?:[A-Z]+[a-z0-9]+){2,}\b|\b[a-z]+(?:_[a-z0-9]+){2,}\b"
    r"|\b(?=[0-9a-f]{0,11}\d)(?=[0-9a-f]{0,11}[a-f])[0-9a-f]{7,12}\b"
)
_COMPLAINT = r"(?i)error|fail|fatal|panic|exception|denied|not found|cannot|undefined"
_QUOTED = r"""'[^']*'|"[^"]*\""""
_SHELL_WRITE = r"\b(?:(?:cat|echo|printf) [^|;&>\n]{0,200}(?<!\d)>>? *|tee (?:-a )?)([\w./~-]+\.\w+)(?![^\s;&|<])"
_FADE = 0.97  # of a name's heat, with each tool call
_CALLS_UNTIL_MOVED_ON = 15


class Call(NamedTuple):
    ref: str
    tool: str
    kind: str
    text: str


class Use(NamedTuple):
    ref: str
    heat: float
    call_number: int


class Outward(NamedTuple):
    ref: str
    detail: str
    times: int
    kind: str


class Todo(NamedTuple):
    ref: str
    status: str
    text: str


class Failure(NamedTuple):
    ref: str
    subject: str
    words: str
    call_number: int


class Work(Struct):
    """Each dictionary has its latest entry last."""

    calls: int = 0
    pending: dict[str, Call] = {}
    changed: dict[str, str] = {}  # path: ref
    names: dict[str, Use] = {}
    actions: dict[str, Outward] = {}
    todos: dict[str, Todo] = {}
    failure: Failure | None = None
    last_step: tuple[str, str] | None = None  # its ref and its subject

    def called(self, row: MessageRow, *, by_helper: bool) -> None:
        self.pending[row.call_id or ""] = Call(row.ref, row.speaker or "", row.kind or "", row.text)
        if not by_helper:
            self.calls += 1
            self.last_step = row.ref, _subject(self.pending[row.call_id or ""])
            if row.kind in ("edit", "read", "search", "shell"):
                self.mention(row.ref, row.text[:300])

    def answered(self, row: MessageRow, *, by_helper: bool) -> None:
        call = self.pending.pop(row.call_id or "", None)
        if call is None or row.kind == "refused":
            return
        succeeded = row.kind == "ok"
        for kind, name, detail in outward_actions(call.tool, call.kind, call.text, row.text, succeeded=succeeded):
            if call.kind == "other":  # calls of one tool differ only in their input
                name, detail = f"{name}: {detail}", ""
            earlier = self.actions.pop(name, None)
            self.actions[name] = Outward(call.ref, detail, earlier.times + 1 if earlier else 1, kind)
        if succeeded:
            for path in _written_by(call):
                self.changed.pop(path, None)
                self.changed[path] = call.ref
        if not by_helper:
            self._track_failure(call, row)
            if succeeded:
                self._track_todos(call, row.text)

    def mention(self, ref: str, text: str) -> None:
        for name in dict.fromkeys(re.findall(_NAME, text)):
            heat = self.heat(self.names.pop(name)) if name in self.names else 0
            self.names[name] = Use(ref, round(heat + 1, 3), self.calls)

    def heat(self, use: Use) -> float:
        return use.heat * _FADE ** (self.calls - use.call_number)

    def unresolved(self) -> Failure | None:
        """A failed command stands until it succeeds, or until the work has long moved on."""
        failure = self.failure
        return failure if failure and self.calls - failure.call_number <= _CALLS_UNTIL_MOVED_ON else None

    def _track_failure(self, call: Call, result: MessageRow) -> None:
        subject = _subject(call)
        lines = [line for line in result.text.splitlines() if line.strip() and not re.match(r"(?i)exit code", line)]
        if result.kind == "error" and call.kind in ("shell", "edit", "other") and lines:
            telling = [line for line in lines if re.search(_COMPLAINT, line)][-2:] or lines[-2:]
            words = clip(flatten(re.sub(r"</?tool_use_error>", "", " ".join(telling))), 160)
            self.failure = Failure(result.ref, subject, words, self.calls)
        elif result.kind == "ok" and self.failure and _program(subject) == _program(self.failure.subject):
            self.failure = None

    def _track_todos(self, call: Call, output: str) -> None:
        if call.kind == "todos":
            self.todos = {str(n): Todo(call.ref, *todo) for n, todo in enumerate(_parsed_todos(call.text.splitlines()))}
        elif call.kind == "task" and (task := re.match(r"(?s)(\S+) \[(\w*)\] ?(.*)", call.text)):
            created = re.search(r"#(\w+)", output)
            key = created[1] if task[1] == "new" and created else task[1]
            old = self.todos.get(key, Todo("", "pending", ""))
            self.todos[key] = Todo(call.ref, task[2] or old.status, flatten(task[3]) or old.text)
        else:
            return
        self.todos = {
            key: todo for key, todo in self.todos.items() if todo.status in ("pending", "in_progress", "blocked")
        }


def _written_by(call: Call) -> list[str]:
    if call.kind != "shell":
        return call.text.splitlines() if call.kind == "edit" else []
    commands = re.sub(_QUOTED, " ", re.sub(r"(?s)(<<[^\n]*).*", r"\1", call.text))  # a here-document is data
    return [path for path in re.findall(_SHELL_WRITE, commands) if not path.startswith(("/tmp/", "/dev/"))]


def _parsed_todos(lines: Iterable[str]) -> Iterable[tuple[str, str]]:
    return ((todo[1], todo[2]) for line in lines if (todo := re.match(r"\[(\w*)\] (.+)", line)))


def _program(subject: str) -> list[str]:
    return re.sub(r"^cd \S+ *(?:&&|;) *", "", subject).split()[:2]


def _subject(call: Call) -> str:
    first_line = call.text.partition("\n")[0]
    if call.kind == "shell":
        return clip(flatten(call.text), 80)
    return clip(
        flatten(f"{call.tool} {first_line.rpartition('/')[2] if call.kind in ('edit', 'read') else first_line}"), 80
    )
