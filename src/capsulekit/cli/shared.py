"""What all commands share: finding the workspace, printing, showing progress and exiting."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from capsulekit.config.essentials import last_valid
from capsulekit.config.finding import Seeker, find_paths
from capsulekit.config.paths import Paths, starting_folder
from capsulekit.errors import BadInput, NoWorkspace
from capsulekit.system.clock import Progress
from capsulekit.text.lines import count, escaped_json, printable
from capsulekit.text.redact import redact
from capsulekit.workspace import Workspace

_TIMED_SECONDS, _WORTH_SAYING = 3, 20
_SLOW_STEPS = {"Distilling": ", and embedding follows", "Embedding": ""}


def say(text: str) -> None:
    """Prints UTF-8 whatever the locale: the budget is counted in those bytes."""
    if text:
        sys.stdout.buffer.write(printable(text).removesuffix("\n").encode(errors="replace") + b"\n")
        sys.stdout.flush()


def warn(*texts: str) -> None:
    for text in texts:
        print(f"capsule: {printable(redact(text))}", file=sys.stderr)


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        ctx.meta[f"capsule.{option.name}"] = value


def _option(*names: str, **settings: Any) -> click.Option:
    return click.Option(names, expose_value=False, callback=_remember, **settings)


def workspace_options() -> list[click.Parameter]:
    return [
        _option("--home", metavar="FOLDER", help="The workspace. Default: CAPSULE_HOME, else the nearest one upward."),
        _option("--agent", metavar="NAME", help="The agent. Default: CAPSULE_AGENT, else [agent] name."),
    ]


class Verb(click.Command):
    """A command that takes `--home` and `--agent` after its name too, and shows an example in its help."""

    def __init__(self, name: str, *, example: str, reports: bool = True, **settings: Any) -> None:
        super().__init__(name, epilog="\b\nExample:\n  " + example.replace("\n", "\n  "), **settings)
        if reports:
            self.params.append(_option("--json", is_flag=True, help="Print one JSON object."))
        self.params += workspace_options()


def given(option: str) -> Any:
    return click.get_current_context().meta.get(f"capsule.{option}")


scope_option = click.option(
    "--scope", type=click.Choice(["user", "project"]), help="Set by `connect`: obey only an approved capsule.toml."
)


def tell_of_approval(workspace: Workspace, *, insist: bool) -> None:
    """With `insist`, as for an agent that nobody watches, the personal workspace cannot stand in."""
    if (waiting := workspace.paths.waiting) and insist:
        raise BadInput(f"{waiting} is not approved yet. Read it, then run `capsule connect` here.")
    if waiting:
        warn(f"{waiting} is not approved, so your own workspace for this project is used. `capsule connect` approves.")
    for table in last_valid(workspace.paths, logs_a_fault=False).unapproved:
        warn(f"[{table}] has changed, and is obeyed as it was. Read it, then run `capsule connect` here.")


def find_workspace(seeker: Seeker = Seeker.COMMAND) -> Workspace:
    return Workspace(find_paths(given("home"), seeker=seeker), given("agent")).checked()


@contextmanager
def find_or_borrow(seeker: Seeker = Seeker.COMMAND) -> Iterator[Workspace]:
    """The workspace; or if there is none, a view of the folder that is kept apart and leaves no file in it."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as scratch:
        paths = Paths.apart(starting_folder(given("home")).resolve(strict=True), Path(scratch))
        try:
            workspace = find_workspace(seeker)
        except NoWorkspace:
            paths.config.touch()
            workspace = Workspace(paths)
        with workspace:
            yield workspace


def opened(*, needs_approval: bool = False, everywhere: bool = False) -> Workspace:
    """What concerns all projects can be done outside any."""
    try:
        workspace = find_workspace()
    except NoWorkspace:
        if not everywhere:
            raise
        workspace = Workspace(Paths.for_all_projects())
    tell_of_approval(workspace, insist=needs_approval)
    return click.get_current_context().with_resource(workspace)


def report(result: Any, text: str) -> None:
    """Prints a result: with `--json` the dataclass or dictionary itself, else its text."""
    say(escaped_json(json.dumps(result, default=asdict, ensure_ascii=False)) if given("json") else text)


def completing(choices: Iterable[str]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda _, __, typed: [choice for choice in choices if choice.startswith(typed)]


def counted(records: Mapping[str, int]) -> str:
    """Such as "2 notes, 1 memory"."""
    plurals = {"memory": "memories", "forgotten": "forgotten"}
    return ", ".join(count(number, kind.replace("_", " "), plurals.get(kind, "")) for kind, number in records.items())


class Forecast:
    """Says once how long a slow step will take."""

    def __init__(self) -> None:
        self._began: dict[str, tuple[float, int]] = {}
        self._unsaid = set(_SLOW_STEPS)

    def __call__(self, step: str, done: int, total: int) -> None:
        began, done_before = self._began.setdefault(step, (time.monotonic(), done))
        seconds = time.monotonic() - began
        if step in self._unsaid and seconds >= _TIMED_SECONDS and done > done_before:
            self._unsaid.remove(step)
            if (left := seconds * (total - done) / (done - done_before)) > _WORTH_SAYING:
                wait = f"{left / 60:.0f} minutes" if left > 90 else f"{left:.0f} seconds"
                warn(
                    f"all of it can be found by its words now. {step} takes about {wait} more{_SLOW_STEPS[step]}. "
                    "Ctrl-C loses nothing, and `capsule consolidate` goes on."
                )


@contextmanager
def progress_bar() -> Iterator[Progress]:
    forecast = Forecast()
    if not sys.stderr.isatty():
        yield forecast
        return
    from rich import console, progress

    def show(step: str, done: int, total: int) -> None:
        forecast(step, done, total)
        bar.update(task, description=step, completed=done, total=total)

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield show
