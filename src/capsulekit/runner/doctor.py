"""`capsule doctor`: is each part in working order, and if not, what to do."""

import shlex
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from capsulekit.clients import CLIENTS, Client, settings_files
from capsulekit.errors import CapsuleError
from capsulekit.index import embedder, model_files
from capsulekit.index.nearest import bring_up_to_date
from capsulekit.sources import approvals
from capsulekit.store import backlog, passages, vectors
from capsulekit.store.backlog import Step
from capsulekit.store.context import Context
from capsulekit.system import faults
from capsulekit.system.clock import DAY, ago, iso
from capsulekit.text.lines import count, one_line


@dataclass(frozen=True)
class Diagnosis:
    part: str
    ok: bool
    state: str
    fix: str = ""


def examine(context: Context) -> list[Diagnosis]:
    checks: dict[str, Callable[[Context], Iterator[Diagnosis]]] = {
        "store": _store,
        "index": _index,
        "model": _model,
        "hooks": _hooks,
        "faults": _faults,
    }
    found: list[Diagnosis] = []
    for part, check in checks.items():
        try:
            found.extend(check(context))
        except CapsuleError as error:
            found.append(Diagnosis(part, False, one_line(str(error), 500)))
    return found


def _store(context: Context) -> Iterator[Diagnosis]:
    with context.db.writing():
        pass
    damage = context.db.damage()
    fix = "Restore a backup, or `capsule import` your last export into a new store."
    yield Diagnosis("store", damage is None, damage or f"{context.db.place} is sound and writable", fix * bool(damage))


def _index(context: Context) -> Iterator[Diagnosis]:
    db = context.db
    waiting = sum(backlog.count(db, context.agent, step) for step in Step) + passages.count_not_embedded(db) * (
        context.config.recall.model != "none"
    )
    fix = f"`{context.command('consolidate')}` finishes that now." if waiting else ""
    yield Diagnosis("index", True, f"{count(passages.count(db), 'passage')}; {waiting:,} waiting for a step", fix)


def _model(context: Context) -> Iterator[Diagnosis]:
    name = context.config.recall.model
    if name.lower() == "none":
        yield Diagnosis("model", True, "none is configured, so recall works on words alone")
    elif (files := model_files.present(context)) is None:
        yield Diagnosis(
            "model", True, f"{name} is not downloaded yet", f"`{context.command('consolidate')}` downloads it."
        )
    else:
        model = embedder.load(files)
        if vectors.model(context.db) == model.identity:
            bring_up_to_date(context, model)
        yield Diagnosis("model", True, f"{name} works, with {model.dimensions} dimensions")


def _hooks(context: Context) -> Iterator[Diagnosis]:
    fired = {
        client.name: list((context.state_folder / "fired").glob(f"{client.name}.*")) for client in CLIENTS.values()
    }
    connected = [client for client in CLIENTS.values() if any(settings_files.registered(client, context.home))]
    for client in connected:
        yield _client(context, client, {path.suffix[1:]: path.stat().st_mtime for path in fired[client.name]})
    if not connected:
        yield Diagnosis(
            "hooks", True, "no client is connected in this folder", "`capsule connect CLIENT` connects one."
        )
    for section in approvals.running_code(context.config) if connected else ():
        if not approvals.is_approved(context.home, section):
            fix = f"Read it, then run `{context.command('connect', connected[0].name)}`."
            yield Diagnosis(
                "hooks", False, f"the source of {section.title!r} is not approved, so hooks do not run it", fix
            )


def _client(context: Context, client: Client, fired: dict[str, float]) -> Diagnosis:
    ours, again = (
        list(settings_files.registered(client, context.home)),
        f"Run `{context.command('connect', client.name)}` again.",
    )
    words, part = shlex.split(ours[0][2]), f"hooks of {client.name}"
    if ("/" in words[0] and not Path(words[0]).exists()) or ("--home" in words and str(context.home) not in words):
        return Diagnosis(part, False, "they name a program or a workspace that has moved", again)
    if missing := settings_files.unregistered(client, context.home, [guard.tool for guard in context.config.guard]):
        return Diagnosis(part, False, f"the guard on {', '.join(missing)} is not registered", again)
    state = ", ".join(
        f"{event} {ago(fired[event], time.time()) if event in fired else 'never'}" for event, _, _ in ours
    )
    return Diagnosis(part, True, f"registered; last fired: {state}", "" if fired else client.to_approve)


def _faults(context: Context) -> Iterator[Diagnosis]:
    recent = [line for line in faults.logged(context.home) if line > iso(time.time() - DAY)]
    state = f"{count(len(recent), 'fault')} in the last day" + "".join(f"; the latest: {line}" for line in recent[-1:])
    yield Diagnosis(
        "faults",
        not recent,
        state,
        ("All are in .capsule/faults.log; delete it once they are dealt with." if recent else ""),
    )
