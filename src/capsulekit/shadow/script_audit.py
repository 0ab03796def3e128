"""Audits an encoder that the user wrote in Python, by running it and observing what it reads."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.shadow import script_observer
from capsulekit.shadow.audit import assembled, item_of, other_items
from capsulekit.shadow.coverage import View, readers
from capsulekit.shadow.results import Shadow
from capsulekit.shadow.survey import Places, survey
from capsulekit.shadow.user_stores import Store
from capsulekit.system.capture import capture
from capsulekit.text.lines import one_line
from capsulekit.text.redact import redact
from capsulekit.wake.deliveries import Delivery

SECONDS = 600

Observed = dict[str, list[list[str]]]


def audit_script(context: Context, command: str, named: Sequence[str] = ()) -> Shadow:
    observed, warnings = _run(command)
    read = [
        entry[0]
        for kind in ("table", "file")
        for entry in observed.get(kind, ())
        if entry[0] and Path(entry[0]).exists()
    ]
    databases = [entry[0] for entry in observed.get("table", ()) if entry[0] in read]
    now, places = time.time(), Places(context, [*named, *databases])
    deliveries = _as_deliveries(observed, places)
    outputs = {entry[0] for entry in observed.get("wrote", ())}.difference(read)
    stores = [store for store in survey(places, now) if str(store.path) not in outputs]
    items = [item_of(store, _view(context.paths.project, store, deliveries), [], now) for store in stores]
    for [child] in observed.get("command", ()):
        places.skip(f"child process: {child}", "unobserved: what it reads cannot be seen from here")
    shadow = assembled(context, [*items, *other_items(context, deliveries, places)], places, deliveries)
    return replace(shadow, boot_order=[], warnings=warnings)


def _run(command: str) -> tuple[Observed, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(script_observer.__file__, Path(folder, "sitecustomize.py"))
        (log := Path(folder, "log")).touch()
        search_path = os.pathsep.join(filter(None, (folder, os.environ.get("PYTHONPATH"))))
        watched = (
            "env",
            f"PYTHONPATH={search_path}",
            f"{script_observer.LOG_VARIABLE}={log}",
            "/bin/sh",
            "-c",
            f"exec >/dev/null; {command}",
        )
        try:
            result = capture(watched, Path.cwd(), SECONDS)
        except TimeoutError:
            raise BadInput(
                f"the script did not end within {SECONDS} seconds, and was killed. Give one that ends."
            ) from None
        observed: Observed = {}
        for kind, *details in map(json.loads, log.read_text().splitlines()):
            observed.setdefault(kind, []).append(details)
    if "started" not in observed:
        cause = f" It ended with {result.complaint}." if result.status else ""
        raise BadInput(
            f"the command was run, but no Python was observed.{cause} Give one like 'python refresh.py', without "
            "-I, -E or -S."
        )
    failed = (
        [one_line(f"It failed with {result.complaint}, so it may read more than is shown.", 400)]
        if result.status
        else []
    )
    return observed, ["The script was run, with its side effects.", *failed]


def _as_deliveries(observed: Observed, places: Places) -> list[Delivery]:
    def delivery(title: str, source: str, reads: list[str], touched: list[str], code: str = "") -> Delivery:
        window = f"unobserved: {code}" if code else ""
        return Delivery(title, "capsule", source, reads=reads, touched=touched, window=window, code=code)

    tables: dict[str, list[str]] = {}
    for database, column in observed.get("table", ()):
        tables.setdefault(places.name(database or "."), []).append(column)
    surveyed = {file.path for file in places.files} | set(map(str, places.folders))
    files = [places.name(path) for kind in ("file", "folder") for [path] in observed.get(kind, ()) if path in surveyed]
    commands = [redact(command) for [command] in observed.get("command", ())]
    return [
        *(delivery("Tables", "sql", [database], columns) for database, columns in tables.items()),
        *([delivery("Files", "file", files, [])] if files else []),
        *(delivery("Command", "git" if "git status" in each else "command", [], [], each) for each in commands),
        *(delivery("Port", "port", [address], []) for [address] in observed.get("port", ())),
    ]


def _view(home: Path, store: Store, deliveries: Sequence[Delivery]) -> View:
    sources = {each.source for each in readers(home, store.place, store.table, deliveries)}
    if sources - {"command"}:
        return View("seen", "The script reads it", 0.1)
    return (
        View("partial", "A child process may read it", 0.5)
        if sources
        else View("blind", "The script does not read it", 1)
    )
