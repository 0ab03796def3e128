"""What keeps running, and the checks on it: `capsule run`, `mcp`, `ui`, `status` and `doctor`."""

import os
import signal
import sys
from pathlib import Path

import click

from capsulekit.cli.shared import Verb, given, opened, report, say, scope_option, tell_of_approval, warn
from capsulekit.clients.catalog import client_named
from capsulekit.clients.connect import diagnose_hooks
from capsulekit.config.finding import Seeker, find_paths, known_workspaces, named_paths
from capsulekit.config.user_data import is_excluded
from capsulekit.errors import BadInput, NoWorkspace
from capsulekit.runner.doctor import examine
from capsulekit.system.clock import seconds
from capsulekit.workspace import Workspace


@click.command(
    cls=Verb,
    reports=False,
    example="capsule run --every 5m -- claude -p",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--every", metavar="DURATION", help="From one start to the next. Default: 5m, or no wait with --loops.")
@click.option("--loops", type=click.IntRange(1), help="Stop after this many. Default: never.")
@click.option("--timeout", metavar="DURATION", default="1h", show_default=True, help="The time limit of one loop.")
@click.option("--if-changed", is_flag=True, help="Skip a loop when nothing has changed since the last good one began.")
@click.option("--max-rest", metavar="DURATION", help="With --if-changed, run a loop after so long all the same.")
def run(
    command: tuple[str, ...], every: str | None, loops: int | None, timeout: str, if_changed: bool, max_rest: str | None
) -> None:
    """Run an agent loop after loop.

    Each instance gets the wake text on its stdin. Exits 1 if every loop failed, or if the agent has a runner already.
    """

    def stop(number: int, _: object) -> None:
        for each in stopping:  # a second signal must not cut the clean-up short
            signal.signal(each, signal.SIG_IGN)
        sys.exit(0 if number == signal.SIGTERM else 128 + number)

    stopping = [
        each for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN
    ]
    for number in stopping:
        signal.signal(number, stop)
    interval = seconds(every or ("0" if loops else "5m"), zero=True)
    if max_rest and not if_changed:
        raise BadInput("--max-rest limits how long --if-changed skips loops. Give both, or neither.")
    rest = seconds(max_rest) if max_rest else None
    workspace, limit = opened(needs_approval=True), seconds(timeout)
    any_well = workspace.run(
        command, every=interval, timeout=limit, loops=loops, if_changed=if_changed, longest_rest=rest, log=warn
    )
    sys.exit(not any_well)


@click.command(cls=Verb, example="capsule status\ncapsule status --alert")
@click.option(
    "--alert", is_flag=True, help="Also tell [alert] of each problem that is new or over. Run this from cron."
)
def status(alert: bool) -> None:
    """Say whether every agent is well.

    Exits 1 if there is a problem.
    """
    from capsulekit.runner.status import status_text

    with Workspace(find_paths(given("home")), given("agent")) as workspace:  # capsule.toml may be broken
        if workspace.paths.waiting:
            tell_of_approval(workspace, insist=alert)
        found = workspace.status()
        unsent = workspace.alert(found) if alert else []
    warn(*unsent)
    report(found, status_text(found))
    sys.exit(bool(found.problems or unsent))


@click.command(cls=Verb, example="capsule doctor")
def doctor() -> None:
    """Check the store, index, model, hooks and recent faults.

    Exits 1 if something needs repair.
    """
    workspace = opened()
    checks = examine(workspace.context, diagnose_hooks(workspace))
    lines = []
    for each in checks:
        lines.append(f"{'ok     ' if each.ok else 'PROBLEM'} {each.part}: {each.state}")
        lines += [f"        {each.fix}"] if each.fix else []
    findings = [each for each in checks if not each.ok]
    report({"checks": checks, "findings": findings}, "\n".join(lines))
    sys.exit(bool(findings))


@click.command(cls=Verb, reports=False, example="capsule mcp --home /srv/shop")
@scope_option
@click.option("--for", "client", metavar="CLIENT", help="Set by `connect`: this client names the session in each call.")
def mcp(scope: str | None, client: str | None) -> None:
    """Serve the MCP tools on stdin and stdout."""
    from capsulekit.mcp.server import Server, serve_no_tools

    home, agent = given("home"), given("agent")

    def open_in(folder: Path) -> Workspace:
        paths = find_paths(home, folder, Seeker.CLIENT if scope else Seeker.COMMAND).seen_from(folder)
        return Workspace(paths, agent, approved_only=True).checked()

    if scope == "user" and not client and is_excluded(Path.cwd()):
        serve_no_tools()
        return
    Server(open_in, client_named(client) if client else None).serve()
    os._exit(0)  # the model may be at work in another thread, and would abort in an orderly exit


@click.command(cls=Verb, reports=False, example="capsule ui --port 8750")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1. Default: any that is free.")
@click.option("--edit", is_flag=True, help="Allow changing memories, closing notes and settling actions.")
def ui(port: int, edit: bool) -> None:
    """Serve a local page, which is read-only without --edit.

    Open the address that it prints; Ctrl-C ends it.
    """
    from capsulekit.web.server import serve

    try:
        paths = find_paths(given("home"))
    except NoWorkspace:
        if given("home") or not (known := known_workspaces()):
            raise
        paths = named_paths(known[0])
    serve(paths, given("agent"), port, say, may_edit=edit)
