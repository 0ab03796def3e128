"""What all commands share: finding the workspace, and printing."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import Any

import click

from capsulekit.cli.console import say, warn
from capsulekit.errors import BadInput, CapsuleError, NoWorkspace
from capsulekit.internal_workspace import InternalWorkspace
from capsulekit.text.lines import count, escaped_json
from capsulekit.text.redact import redact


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


def tell_of_approval(workspace: InternalWorkspace, *, insist: bool) -> None:
    """With `insist`, as for an agent that nobody watches, the personal workspace cannot stand in."""
    if (waiting := workspace.paths.waiting) and insist:
        raise BadInput(f"{waiting} is not approved yet. Read it, then run `capsule connect` here.")
    if waiting:
        warn(f"{waiting} is not approved, so your own workspace for this project is used. `capsule connect` approves.")


def opened(*, needs_approval: bool = False) -> InternalWorkspace:
    workspace = InternalWorkspace.open(given("home"), given("agent"))
    tell_of_approval(workspace, insist=needs_approval)
    return click.get_current_context().with_resource(workspace)


def opened_for(*, everywhere: bool) -> InternalWorkspace:
    """What concerns all projects can be done outside any."""
    try:
        return opened()
    except NoWorkspace:
        if not everywhere:
            raise
    return click.get_current_context().with_resource(InternalWorkspace.for_all_projects())


def report(result: Any, text: str) -> None:
    """Prints a result: with `--json` the dataclass or dictionary itself, else its text."""
    say(escaped_json(json.dumps(result, default=asdict, ensure_ascii=False)) if given("json") else text)


def report_failure(error: CapsuleError) -> None:
    report({"error": redact(str(error)), "type": type(error).__name__}, "")


def completing(choices: Iterable[str]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    return lambda _, __, typed: [choice for choice in choices if choice.startswith(typed)]


def counted(records: Mapping[str, int]) -> str:
    """Such as "2 notes, 1 memory"."""
    plurals = {"memory": "memories"}
    return ", ".join(count(number, kind.replace("_", " "), plurals.get(kind, "")) for kind, number in records.items())
