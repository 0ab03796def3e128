"""The open entries of the client's task tool. Its own latest list stands, whatever was said before."""

import re
from typing import NamedTuple

from msgspec import Struct

from capsulekit.text.lines import flatten

_OPEN = ("pending", "in_progress", "blocked")


class Task(NamedTuple):
    ref: str
    status: str
    text: str


class Tasks(Struct):
    open: dict[str, Task] = {}
    is_inherited: bool = False  # a new session numbers its tasks from the start, so its list takes this one's place

    def take(self, ref: str, kind: str, given: str, output: str) -> None:
        if kind == "todos":
            listed = re.findall(r"(?m)^\[(\w*)\] (.+)", given)
            tasks = {str(number): Task(ref, *task) for number, task in enumerate(listed)}
        elif kind == "task_list":
            listed = re.findall(r"(?m)^#(\w+)\.? \[(\w+)\] (.+)", output)
            if not listed and (self.is_inherited or "no tasks" not in output.lower()):
                return
            tasks = {key: Task(ref, status, text) for key, status, text in listed}
        elif kind == "task" and (change := re.match(r"(?s)(\S+) \[(\w*)\] ?(.*)", given)):
            created = re.search(r"#(\w+)", output) if change[1] == "new" else None
            key, tasks = created[1] if created else change[1], {} if created and self.is_inherited else self.open
            old = tasks.get(key, Task("", "pending", ""))
            tasks[key] = Task(ref, change[2] or old.status, flatten(change[3]) or old.text)
        else:
            return
        self.open = {key: task for key, task in tasks.items() if task.status in _OPEN}
        self.is_inherited = False
