"""`capsule status`: is every agent well? It reads the store, runs no source and changes nothing."""

import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, StoreError
from capsulekit.ledger.gaps import explained, gap_in
from capsulekit.ledger.listing import Action, by_state, settling
from capsulekit.runner.heartbeat import BEAT_SECONDS, RUNNER_LOST, has_runner
from capsulekit.sources.approvals import is_withheld, needing_approval
from capsulekit.store import agents, loops, readings
from capsulekit.store.agents import AgentRow
from capsulekit.store.loops import LoopRow, failures_in_a_row
from capsulekit.system import faults
from capsulekit.system.clock import DAY, iso, span, stamp
from capsulekit.text.lines import as_lines, count, flatten, one_line
from capsulekit.text.redact import redact
from capsulekit.wake.capsule import source_of

State = Literal["working", "waiting", "failing", "dead", "stopped"]

HUNG = "hung, and was killed at its time limit"
NO_STORE = "store_unreachable"
_IN_A_ROW = 3
_LEEWAY = 6  # seconds that a runner needs to end a loop
_LOOPS_SHOWN, _MOST_DOUBTS = 50, 1000


@dataclass(frozen=True)
class Trouble:
    code: str
    text: str  # its cause, and the next move
    agent: str | None = None
    subject: str = ""  # what tells it from another of the same code
    host: str | None = None  # if only that one can see it


@dataclass(frozen=True)
class Loop:
    loop: int
    began: str
    seconds: float | None  # None while it runs
    failure: str | None
    errors: str
    tokens: int | None


@dataclass(frozen=True)
class AgentStatus:
    agent: str
    state: State
    loop: int
    last_good: Loop | None
    heartbeat: str | None
    runner: str | None
    loops: list[Loop]  # the latest first
    problems: list[Trouble]


@dataclass(frozen=True)
class Status:
    agents: list[AgentStatus]
    problems: list[Trouble]  # the agents', and the workspace's


def status(context: Context, declared: Sequence[str]) -> Status:
    local = [*_of_the_config(context), *_of_the_hooks(context)]
    try:
        now, rows = context.db.now(), agents.by_name(context.db)
        heard_at = {name: max(row.runner_seen_at or 0, row.heartbeat_at or 0) for name, row in rows.items()}
        recent = [name for name in rows if now - heard_at[name] < 7 * DAY]  # other hosts may declare other agents
        doubts = list(_doubts(context))
        found = [
            _of_an_agent(context._replace(agent=name), rows.get(name, AgentRow()), doubts, now)
            for name in dict.fromkeys((*declared, *recent))
        ]
        lost = [_here("store_lost", explained(context, gap), gap.cause.name) for gap in filter(None, [gap_in(context)])]
    except StoreError as error:
        return Status([], [_here(NO_STORE, f"The store cannot be reached: {error}"), *local])
    of_agents = [problem for each in found for problem in each.problems]
    return Status(found, list(dict.fromkeys((*lost, *of_agents, *doubts, *local))))


def status_text(found: Status) -> str:
    lines = []
    for each in found.agents:
        good = each.last_good
        facts = (
            f"loop {each.loop}",
            good and f"last good: loop {good.loop} at {good.began}, took {span(good.seconds or 0)}",
            good and good.tokens and f"{good.tokens:,} tokens",
            each.runner,
        )
        lines.append(f"{each.agent}: {each.state} ({'; '.join(str(fact) for fact in facts if fact)})")
        if marks := "".join("x" if loop.failure else "." if loop.seconds is not None else ">" for loop in each.loops):
            lines.append(f"  latest loops, x for a failure: {marks[::-1]}")
    lines += [f"PROBLEM: {problem.text}" for problem in found.problems]
    return as_lines(lines if found.problems else [*lines, "All is well."])


def _of_an_agent(context: Context, row: AgentRow, doubts: list[Trouble], now: float) -> AgentStatus:
    agent, history, is_alive = context.agent, loops.latest(context.db, context.agent), has_runner(context, row)
    if history and history[0].ended_at is None and not is_alive:
        history[0] = history[0]._replace(
            ended_at=max(row.runner_seen_at or 0, history[0].began_at), failure=RUNNER_LOST
        )
    is_dead, failed = bool(row.token) and not is_alive, failures_in_a_row(history)
    problems = [
        *([_dead(context, row)] if is_dead else ()),
        *(_of_the_runner(agent, row, history, now) if is_alive else ()),
        *_of_the_loops(agent, failed),
        *_of_the_sources(context),
        *(doubt for doubt in doubts if doubt.agent == agent),
    ]
    activity: State = "stopped" if not row.token else "working" if row.open_loop else "waiting"
    return AgentStatus(
        agent=agent,
        state="dead" if is_dead else "failing" if len(failed) >= _IN_A_ROW else activity,
        loop=row.loop,
        last_good=next((_loop(each) for each in history if each.went_well), None),
        heartbeat=iso(row.heartbeat_at) if row.heartbeat_at else None,
        runner=_process(row) if is_alive else None,
        loops=[_loop(each) for each in history[:_LOOPS_SHOWN]],
        problems=problems,
    )


def _loop(row: LoopRow) -> Loop:
    seconds = None if row.ended_at is None else round(max(row.ended_at - row.began_at, 0), 3)
    return Loop(row.loop, iso(row.began_at), seconds, row.failure, row.errors, row.tokens)


def _process(row: AgentRow) -> str:
    return f"process {row.pid} on {flatten(row.host or '').partition('/')[0]}"


def _dead(context: Context, row: AgentRow) -> Trouble:
    cut = f" Loop {row.open_loop} was cut short." if row.open_loop else ""
    heard = stamp(row.runner_seen_at or row.heartbeat_at or 0)
    text = f"The runner of {context.agent} is dead: {_process(row)} was last heard at {heard}.{cut}"
    command = row.runner_command or f"{context.command('run')} -- COMMAND"
    return Trouble("runner_dead", f"{text} Start it again there: `{command}`", context.agent)


def _of_the_runner(agent: str, row: AgentRow, history: list[LoopRow], now: float) -> Iterator[Trouble]:
    """It lives, and should have been heard at the end of its sleep or its loop, or else after a few beats."""
    heard = row.runner_seen_at or now
    limits = (each.due_at for each in history[:1] if each.ended_at is None)
    if now > min([row.runner_due_at or heard + 3 * BEAT_SECONDS, *limits]) + _LEEWAY:
        text = f"The runner of {agent} seems frozen: {_process(row)} was last heard at {stamp(heard)}."
        move = f"If it is suspended, `kill -CONT {row.pid}` resumes it. Otherwise restart it."
        yield Trouble("loop_overdue", f"{text} {move}", agent)


def _of_the_loops(agent: str, failed: list[LoopRow]) -> Iterator[Trouble]:
    if len(failed) >= _IN_A_ROW:
        errors = f' Its output ended: "{flatten(failed[0].errors)[-300:]}".' if failed[0].errors else ""
        text = f"{len(failed)} loops of {agent} have failed in a row. The last {(failed[0].failure or '').rstrip('.')}."
        yield Trouble("loops_failing", f"{text}{errors} Remove that cause.", agent)
    if failed and (failed[0].failure or "").startswith(HUNG):
        text = f"Loop {failed[0].loop} of {agent} {failed[0].failure}."
        yield Trouble("loop_overdue", f"{text} Find what it waited for, or raise --timeout.", agent)


def _of_the_sources(context: Context) -> Iterator[Trouble]:
    for each in readings.failing(context.db, context.agent).values():
        if each.times >= _IN_A_ROW:
            text = f"The source of {each.title!r} keeps failing for {context.agent}: {each.cause}."
            move = f"Repair it, then try `{context.command('wake', '--no-record')}`."
            yield Trouble("source_failing", f"{text} {move}", context.agent, each.title)


def _doubts(context: Context) -> Iterator[Trouble]:
    rows, total = by_state(context, _MOST_DOUBTS, states=("in_doubt",))["in_doubt"]
    if total > len(rows):
        listing = context.command("ledger", "list", "--state", "in_doubt")
        yield Trouble("action_in_doubt", f"{total - len(rows):,} more actions are in doubt: `{listing}`.")
    for row in rows:
        text = (
            f"The action {row.key} is in doubt ({one_line(row.detail, 200)}). Find out whether it happened, then run "
            f"`{settling(context.command, 'done', Action.of(row))}` or "
            f"`{settling(context.command, 'release', Action.of(row))}`."
        )
        yield Trouble("action_in_doubt", text, row.agent, row.key)


def _of_the_config(context: Context) -> Iterator[Trouble]:
    paths = context.paths
    try:
        for section in context.config.section:
            if section.source is not None:
                source_of(section)
    except BadInput as error:
        yield _here("config_broken", f"No instance can start: {error}")
        return
    sections = [repr(each.title) for each in needing_approval(paths, context.config) if is_withheld(context, each)]
    if parts := ["all of it"] if paths.waiting else [*sections, *(f"[{table}]" for table in context.unapproved)]:
        connect = shlex.join(
            ("capsule", "--home", str(paths.waiting.parent if paths.waiting else paths.home), "connect")
        )
        text = f"{paths.waiting or paths.config} waits for approval, so the agent goes without {', '.join(parts)}."
        yield _here("not_approved", f"{text} Read it, then run `{connect}`.")


def _of_the_hooks(context: Context) -> Iterator[Trouble]:
    if recent := faults.of_the_last_day(context.paths.state):
        text = f"Hooks had {count(len(recent), 'fault')} in the last day. The latest: {recent[-1].rstrip('.')}."
        log = context.paths.state / faults.LOG
        yield _here("hook_faults", f"{text} Read {log}, and delete it once that is mended.")


def _here(code: str, text: str, subject: str = "") -> Trouble:
    return Trouble(code, redact(text), None, subject, os.uname().nodename)
