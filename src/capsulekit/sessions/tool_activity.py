"""What a thread's tool calls add up to: changed files, checks, open tasks, outward actions and the last error."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from msgspec import Struct, field

from capsulekit.sessions.outward_actions import outward_actions
from capsulekit.sessions.shell_steps import Effect, steps_of
from capsulekit.sessions.tasks import Tasks
from capsulekit.store.messages import MessageRow
from capsulekit.text.lines import clip, flatten

_COMPLAINT = r"(?i)error|fail|fatal|panic|exception|denied|not found|cannot|undefined"
# A pipe into `tail` hides a check's exit status, so its output is read too.
_FAILED = (
    r"(?m)^[ \t-]{0,20}(?:FAIL|ERROR\b|panic:|error(?:\[\w+\])?:)"
    r"|\b[1-9]\d{0,5} (?:fail|errors?\b|issues?:|problems?\b)"
    r"|\bERROR task|^\S{1,200}:\d+:\d+: (?!warning|note)"
)
_CALLS_UNTIL_MOVED_ON = 5


class Call(NamedTuple):
    ref: str
    tool: str
    kind: str
    text: str


class Outward(NamedTuple):
    ref: str
    detail: str
    times: int
    kind: str


class Run(NamedTuple):
    ref: str
    subject: str
    complaint: str  # empty if it went well
    calls: int  # this and the next: how many the thread had made by then
    edits: int


class Work(Struct):
    """Each dictionary has its latest entry last."""

    calls: int = 0
    edits: int = 0
    edits_checked: int = 0  # how many had been made when a check last passed
    edits_committed: int = 0
    pending: dict[str, Call] = {}
    changed: dict[str, tuple[str, int]] = {}  # by path: the ref, and the number of the edit
    gone: set[str] = set()  # those of them that a command moved or removed
    actions: dict[str, Outward] = {}
    tasks: Tasks = field(default_factory=Tasks)
    check: Run | None = None
    failure: Run | None = None  # of any other call
    last_step: tuple[str, str] | None = None  # its ref and its subject, unless it is told elsewhere

    def called(self, row: MessageRow, *, by_helper: bool) -> None:
        call = self.pending[row.call_id or ""] = Call(row.ref, row.speaker or "", row.kind or "", row.text)
        if not by_helper:
            self.calls += 1
            self.last_step = None if call.kind in ("task", "task_list", "todos") else (row.ref, _subject(call))

    def answered(self, row: MessageRow, *, by_helper: bool) -> None:
        call = self.pending.pop(row.call_id or "", None)
        if call is None or row.kind == "refused":
            return
        succeeded = row.kind == "ok"
        for path in written_by(call.kind, call.text) if succeeded else ():
            self.edits += not is_scratch(path)
            self.changed.pop(path, None)
            self.changed[path] = call.ref, self.edits
            self.gone.discard(path)
        for path in _taken_away_by(call) if succeeded else ():
            self.gone |= {
                each for each in self.changed if f"/{each}".endswith("/" + path.removeprefix("./").lstrip("/"))
            }
        self._track_actions(call, row.text, succeeded)
        if not by_helper and row.kind != "started":
            self._track_runs(call, row)
            if succeeded:
                self.tasks.take(call.ref, call.kind, call.text, row.text)

    def unresolved(self) -> Run | None:
        """A failed call stands until it succeeds, files are changed, or the work has moved on."""
        failure = self.failure
        is_recent = failure and self.calls - failure.calls <= _CALLS_UNTIL_MOVED_ON and failure.edits == self.edits
        return failure if is_recent else None

    def _track_actions(self, call: Call, output: str, succeeded: bool) -> None:
        for kind, name, detail in outward_actions(call.tool, call.kind, call.text, output, succeeded=succeeded):
            if call.kind == "other":  # calls of one tool differ only in their input
                name, detail = f"{name}: {detail}" if detail else name, ""
            earlier = self.actions.pop(name, None)
            self.actions[name] = Outward(call.ref, detail, earlier.times + 1 if earlier else 1, kind)
            self.last_step = self.last_step if kind == "unknown" else None
            if kind == "commit" or (kind == "git" and " commit" in name):
                self.edits_committed = self.edits

    def _track_runs(self, call: Call, result: MessageRow) -> None:
        steps = steps_of(call.text) if call.kind == "shell" else ()
        checks = [" ".join(step.words) for step in steps if step.effect is Effect.CHECK]
        has_failed = result.kind == "error" or bool(checks and re.search(_FAILED, result.text))
        subject = clip(flatten(" && ".join(checks)), 100) or _subject(call)
        run = Run(result.ref, subject, _complaint(result.text) if has_failed else "", self.calls, self.edits)
        if checks:
            self.check, self.last_step = run, None
            self.edits_checked = self.edits_checked if has_failed else self.edits
        elif has_failed and call.kind in ("shell", "other") and result.text.strip() != "Exit code 1":  # as from grep
            self.failure = run
        elif self.failure and _program(subject) == _program(self.failure.subject):
            self.failure = None


def written_by(kind: str, text: str) -> list[str]:
    """The files that a call changes."""
    if kind != "shell":
        return text.splitlines() if kind == "edit" else []
    written = (path for step in steps_of(text) for path in step.written)
    return [path for path in written if re.fullmatch(r"[\w./~-]+", path) and not path.startswith(("/tmp/", "/dev/"))]


def _taken_away_by(call: Call) -> Iterator[str]:
    for step in steps_of(call.text) if call.kind == "shell" else ():
        match [word for word in step.words if word != "git" and word[0] != "-"]:
            case ["rm", *paths] | ["mv", *paths, _]:
                yield from paths


def is_scratch(path: str) -> bool:
    """A client's plan or memory, which is no part of the work."""
    return bool(re.search(r"/\.\w+/(?:plans|projects|tmp)/", path))


def _complaint(output: str) -> str:
    lines = [line for line in output.splitlines() if line.strip() and not re.match(r"(?i)exit code", line)]
    telling = [line for line in lines if re.search(_FAILED, line)] or [
        line for line in lines if re.search(_COMPLAINT, line)
    ]
    return clip(flatten(re.sub(r"</?tool_use_error>", "", " / ".join(telling[:2] or lines[-2:]))), 200) or "no output"


def _program(subject: str) -> list[str]:
    return re.sub(r"^cd \S+ *(?:&&|;) *", "", subject).split()[:2]


def _subject(call: Call) -> str:
    if call.kind == "shell":
        return clip(flatten(re.sub(r"(?m)^#.*", "", call.text)), 100)
    first_line = call.text.partition("\n")[0]
    about = first_line.rpartition("/")[2] if call.kind in ("edit", "read") else first_line
    return clip(flatten(f"{call.tool} {about}"), 100)
