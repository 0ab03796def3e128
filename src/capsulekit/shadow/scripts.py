"""An encoder that the user wrote in Python: it is run, and what it reads is observed."""

import json
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from capsulekit.errors import BadInput
from capsulekit.shadow import script_observer
from capsulekit.shadow.coverage import BLIND, LEFT_OUT, SEEN, View
from capsulekit.shadow.survey import Places
from capsulekit.shadow.user_stores import Store
from capsulekit.system.capture import capture
from capsulekit.text.lines import one_line
from capsulekit.text.redact import redact
from capsulekit.wake.deliveries import Delivery

_SECONDS = 600


class Observed:
    def __init__(self, command: str) -> None:
        self._used: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        complaint = self._run(command)
        if not self._used["started"]:
            cause = f" It ended with {complaint}." if complaint else ""
            advice = "Give one like 'python refresh.py', without -I, -E or -S."
            raise BadInput(f"the command was run, but no Python was observed.{cause} {advice}")
        self.warnings = ["The script was run, with its side effects."]
        if complaint:
            self.warnings.append(one_line(f"It failed with {complaint}, so it may read more than is shown.", 400))
        self.databases = [path for path in self._used["table"] if Path(path).is_file()]
        self.outputs = set(self._used["wrote"]).difference(self._used["file"], self.databases)

    def as_deliveries(self, places: Places) -> list[Delivery]:
        surveyed = {file.path for file in places.files}.union(places.folders)
        files = [places.name(path) for path in (*self._used["file"], *self._used["folder"]) if path in surveyed]
        found = [
            Delivery("Tables", "capsule", "sql", reads=[places.name(database or ".")], touched=columns)
            for database, columns in self._used["table"].items()
        ]
        found += [Delivery("Files", "capsule", "file", reads=files)] if files else []
        for child in map(redact, self._used["command"]):
            places.skip(f"child process: {child}", "unobserved: what it reads cannot be seen from here")
            source = "git" if "git status" in child else "command"
            found.append(Delivery("Command", "capsule", source, window=f"unobserved: {child}", code=child))
        return found + [Delivery("Port", "capsule", "port", reads=[address]) for address in self._used["port"]]

    def _run(self, command: str) -> str:
        """Returns how it failed, if it did."""
        with tempfile.TemporaryDirectory() as folder:
            shutil.copyfile(script_observer.__file__, Path(folder, "sitecustomize.py"))
            (log := Path(folder, "log")).touch()
            search_path = os.pathsep.join(filter(None, (folder, os.environ.get("PYTHONPATH"))))
            watching = {"PYTHONPATH": search_path, script_observer.LOG_VARIABLE: str(log)}
            silenced = ("/bin/sh", "-c", f"exec >/dev/null; {command}")
            try:
                result = capture(silenced, Path.cwd(), _SECONDS, environment=watching)
            except TimeoutError:
                raise BadInput(f"the script was killed after {_SECONDS} seconds. Give one that ends.") from None
            for kind, thing, *columns in map(json.loads, log.read_text().splitlines()):
                self._used[kind][thing] += columns
        return result.complaint if result.status else ""


def view(_: Store, sections: Sequence[Delivery]) -> View:
    if any(each.source != "command" for each in sections):
        return View(SEEN, "The script reads it")
    return View(LEFT_OUT, "A child process may read it") if sections else View(BLIND, "The script does not read it")
