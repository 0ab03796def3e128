"""What a thread's tool calls add up to: changed files, checks, open tasks, outward actions and the last error."""

import posixpath
import re
from typing import NamedTuple

from msgspec import Struct

from capsulekit.sessions.outward_actions import OutwardAction, outward_actions
from capsulekit.store.messages import MessageRow
from capsulekit.text.lines import clip, flatten
from capsulekit.text.shell_steps import Effect, Step, steps_of

TASK_KINDS = ("task", "task_list", "todos")
_OPEN = ("pending", "in_progress", "blocked")


class Call(NamedTuple):
    ref: str
    tool: str
    kind: str
    text: str
    in_background: bool = False

    @property
    def steps(self) -> tuple[Step, ...]:
        return steps_of(self.text) if self.kind == "shell" else ()

    @property
    def subject(self) -> str:
        if self.kind == "shell":
            return clip(flatten(re.sub(r"(?m)^#.*", "", self.text)), 100)
        first_line = self.text.partition("\n")[0]
        about = first_line.rpartition("/")[2] if self.kind in ("edit", "read") else first_line
        return clip(flatten(f"{self.tool} {about}"), 100)


class Done(NamedTuple):
    ref: str
    action: OutwardAction
    times: int


class Run(NamedTuple):
    ref: str
    subject: str
    outcome: str
    ending: str  # of its output
    edits_before: int
    checks: tuple[str, ...] = ()  # each as its program, or its task


class Task(NamedTuple):
    ref: str
    status: str
    text: str
    calls_before: int = 0


class Work(Struct):
    """Each dictionary has its latest entry last."""

    folder: str = ""  # the project's, if it is known
    calls: int = 0
    edits: int = 0
    edited_at: float | None = None
    commit: str | None = None  # the latest in the project, if no edit has followed
    pending: dict[str, Call] = {}
    changed: dict[str, str] = {}  # for each path, the ref of its last edit
    gone: set[str] = set()  # those of them that a command moved or removed
    actions: dict[str, Done] = {}
    tasks: dict[str, Task] = {}  # the open ones
    tasks_are_inherited: bool = False  # a new session numbers its own from the start, so they replace these
    check: Run | None = None
    failed_before: Run | None = None  # another check, which has not been run again
    last_call: Run | None = None

    def called(self, row: MessageRow, *, by_helper: bool) -> None:
        call = self.pending[row.call_id or ""] = Call(row.ref, row.speaker or "", row.kind or "", row.text)
        if not by_helper and call.kind not in TASK_KINDS:
            self.calls += 1
            self.last_call = None

    def answered(self, row: MessageRow, *, by_helper: bool) -> None:
        call = self.pending.pop(row.call_id or "", None)
        if call is None or row.kind == "refused":
            return
        if row.kind == "started":
            self.pending[row.call_id or ""] = call._replace(in_background=True)
            return
        if row.kind == "ok":
            self._track_files(call, row.at)
        self._track_actions(call, row)
        if not by_helper and call.kind not in TASK_KINDS:
            self._track_runs(call, row)
        elif not by_helper and row.kind == "ok":
            self._track_tasks(call, row.text)

    def in_project(self, path: str) -> str | None:
        """The path from the project's folder, unless it lies outside."""
        if not self.folder:
            return None if path.startswith(("/", "~", "..")) else path
        inside = posixpath.relpath(posixpath.join(self.folder, path), self.folder)
        return None if inside.partition("/")[0] in ("..", "~") else inside

    def _track_files(self, call: Call, at: float | None) -> None:
        for path in written_by(call.kind, call.text):
            if not re.search(r"/\.\w+/(?:plans|projects|tmp)/", path):  # a client's plan or memory is not the work
                self.edits, self.edited_at, self.commit = self.edits + 1, at, None
            self.changed.pop(path, None)
            self.changed[path] = call.ref
            self.gone.discard(path)
        for step in call.steps:
            match [word for word in step.words if word != "git" and word[0] != "-"]:
                case ["rm", *paths] | ["mv", *paths, _]:
                    endings = tuple("/" + path.removeprefix("./").lstrip("/") for path in paths)
                    self.gone |= {each for each in self.changed if f"/{each}".endswith(endings)}

    def _track_actions(self, call: Call, result: MessageRow) -> None:
        for action in outward_actions(call.tool, call.kind, call.text, result.text, succeeded=result.kind == "ok"):
            done = action
            if action.kind == "commit" and (elsewhere := self._folder_outside(call)):
                done = action._replace(kind="git", name=f"{action.name} in {elsewhere}")
            elif action.kind == "commit":
                self.commit = action.name.split()[-1]
            earlier = self.actions.pop(str(done), None)
            self.actions[str(done)] = Done(call.ref, done, earlier.times + 1 if earlier else 1)

    def _folder_outside(self, call: Call) -> str | None:
        """Where the command went before it committed, if that is not in the project."""
        folder = "."
        for step in call.steps:
            match step.words:
                case ["cd", path] | ["git", "-C", path, *_]:
                    folder = posixpath.join(folder, path)
            if step.words[0] == "git" and "commit" in step.words:
                break
        folder = posixpath.normpath(folder)
        return None if self.in_project(folder) else folder

    def _track_runs(self, call: Call, result: MessageRow) -> None:
        """A status is a check's own only if no other step could have given it."""
        has_failed, ending = result.kind == "error", _ending(result.text)
        run = Run(result.ref, call.subject, "failed" if has_failed else "", ending if has_failed else "", self.edits)
        checks = [step for step in call.steps if step.effect is Effect.CHECK]
        self.last_call = None if checks else run
        names = tuple(step.check for step in checks)
        failures = (each for each in (self.failed_before, self.check) if each and each.outcome == "failed")
        if checks:
            self.failed_before = next((each for each in failures if set(names).isdisjoint(each.checks)), None)
        if checks and has_failed:
            self.check = run._replace(checks=names)
        elif checks:
            subject = clip(flatten(" && ".join(step.source for step in checks)), 100)
            told = ("passed", "") if all(step.gives_status for step in checks) else ("ran", ending)
            self.check = Run(result.ref, subject, *told, self.edits)

    def _track_tasks(self, call: Call, output: str) -> None:
        """The task tool's own latest list stands, whatever was said before."""
        if call.kind == "todos":
            listed = re.findall(r"(?m)^\[(\w*)\] (.+)", call.text)
            tasks = {str(number): Task(call.ref, *task) for number, task in enumerate(listed)}
        elif call.kind == "task_list":
            listed = re.findall(r"(?m)^#(\w+)\.? \[(\w+)\] (.+)", output)
            if not listed and (self.tasks_are_inherited or "no tasks" not in output.lower()):
                return
            tasks = {key: Task(call.ref, status, text) for key, status, text in listed}
        elif change := re.match(r"(?s)(\S+) \[(\w*)\] ?(.*)", call.text):
            created = re.search(r"#(\w+)", output) if change[1] == "new" else None
            key = created[1] if created else change[1]
            tasks = {} if created and self.tasks_are_inherited else self.tasks
            old = tasks.get(key, Task("", "pending", ""))
            tasks[key] = Task(call.ref, change[2] or old.status, flatten(change[3]) or old.text)
        else:
            return
        self.tasks = {
            key: task._replace(calls_before=self.calls) if task.ref == call.ref else task
            for key, task in tasks.items()
            if task.status in _OPEN and task.text
        }
        self.tasks_are_inherited = False


def written_by(kind: str, text: str) -> list[str]:
    """The files that a call changes."""
    if kind != "shell":
        return text.splitlines() if kind == "edit" else []
    written = (path for step in steps_of(text) for path in step.written)
    return [path for path in written if re.fullmatch(r"[\w./~-]+", path) and not path.startswith(("/tmp/", "/dev/"))]


def _ending(output: str) -> str:
    lines = map(flatten, re.sub(r"</?tool_use_error>", "", output[-2000:]).splitlines())
    return " / ".join([clip(line, 100) for line in lines if re.search(r"\w", line)][-3:])
