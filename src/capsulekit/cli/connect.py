"""`capsule connect` and `hook`."""

import json
import os
from pathlib import Path

import click

from capsulekit import workspace
from capsulekit.cli.console import warn
from capsulekit.cli.shared import Verb, completing, given, report
from capsulekit.clients import CLIENTS
from capsulekit.errors import choose
from capsulekit.store.opening import URL_VARIABLE


@click.command(cls=Verb, example="capsule connect claude-code")
@click.argument("client", shell_complete=completing(CLIENTS))
@click.option("--remove", is_flag=True, help="Take our entries out again.")
@click.option("--dry-run", is_flag=True, help="Say what would change, and change nothing.")
@click.option(
    "--project",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where the client runs. Default: the workspace.",
)
def connect(client: str, remove: bool, dry_run: bool, project: Path | None) -> None:
    """Register hooks and the MCP server in a project's settings.

    CLIENT is claude-code, codex or gemini. With `mcp`, it prints the server's entry for any other client.
    It also approves the workspace's command and Python sources, which it lists.
    """
    from capsulekit.clients.connect import ANY_MCP_CLIENT, check_settings, connect

    name = choose("client", client, (*CLIENTS, ANY_MCP_CLIENT))
    with workspace.open_or_borrow(given("home"), agent=given("agent"), despite_errors=remove) as found:
        check_settings(name, project or found.home)
        is_new = not (found.home / "capsule.toml").exists() and not remove
        context = workspace.init(found.home, agent=given("agent")).context if is_new and not dry_run else found.context
        result = connect(context, name, project or found.home, remove=remove, dry_run=dry_run)
    lines = [f"{'Would start' if dry_run else 'Started'} a workspace in {found.home}."] if is_new else []
    lines += [f"{'Would change' if dry_run else 'Changed'} {path}." for path in result.changed]
    if name == ANY_MCP_CLIENT:
        lines.append(json.dumps({"mcpServers": {"capsule": result.server}}, indent=2))
    elif not result.changed:
        lines.append("The settings need no change.")
    lines += [
        f"{'Would approve' if dry_run else 'Approved'} to run at each wake: {source}" for source in result.sources
    ]
    if os.environ.get(URL_VARIABLE) and not context.config.store.url and not remove:
        warn(f"a client may hide {URL_VARIABLE} from its hooks and MCP servers. Put the URL in [store] url.")
    report(result, "\n".join([*lines, result.to_approve]))


@click.command(cls=Verb, reports=False, example="capsule hook claude-code < payload.json")
@click.argument("client", shell_complete=completing(CLIENTS))
def hook(client: str) -> None:
    """Answer one hook event from a client. `connect` registers this."""
    from capsulekit.hooks.entry import run

    run([client, *(f"--{name}={given(name)}" for name in ("home", "agent") if given(name))])
