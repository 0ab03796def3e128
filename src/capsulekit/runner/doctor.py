"""`capsule doctor`: is each part in working order, and if not, what to do."""

import time
from collections.abc import Iterable, Iterator

from capsulekit.errors import CapsuleError
from capsulekit.index import embedder, model_files
from capsulekit.index.nearest import bring_up_to_date
from capsulekit.runner.diagnosis import Diagnosis
from capsulekit.runner.status import status
from capsulekit.runner.store_health import diagnose_store
from capsulekit.store import backlog, passages, vectors
from capsulekit.store.backlog import Step
from capsulekit.store.context import Context
from capsulekit.system import faults
from capsulekit.system.clock import DAY, iso
from capsulekit.text.lines import count, one_line


def examine(context: Context, hooks: Iterable[Diagnosis]) -> list[Diagnosis]:
    """`hooks` is what the clients say of themselves."""
    checks = {
        "store": diagnose_store(context),
        "index": _index(context),
        "model": _model(context),
        "hooks": hooks,
        "faults": _faults(context),
        "agents": _agents(context),
    }
    found: list[Diagnosis] = []
    for part, diagnoses in checks.items():
        try:
            found.extend(diagnoses)
        except CapsuleError as error:
            found.append(Diagnosis(part, False, one_line(str(error), 500)))
    return found


def _index(context: Context) -> Iterator[Diagnosis]:
    db = context.db
    waiting = sum(backlog.count(db, context.agent, step) for step in Step)
    if context.config.recall.model != "none":
        waiting += passages.count_not_embedded(db)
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


def _faults(context: Context) -> Iterator[Diagnosis]:
    recent = [line for line in faults.logged(context.paths.state) if line > iso(time.time() - DAY)]
    state = f"{count(len(recent), 'fault')} in the last day"
    if recent:
        fix = f"All are in {context.paths.state / faults.LOG}; delete it once they are dealt with."
        yield Diagnosis("faults", False, f"{state}; the latest: {recent[-1]}", fix)
    else:
        yield Diagnosis("faults", True, state)


def _agents(context: Context) -> Iterator[Diagnosis]:
    for problem in status(context, context.config.agent.names).problems:
        if problem.agent:  # the others have their lines above
            yield Diagnosis("agents", False, problem.text)
