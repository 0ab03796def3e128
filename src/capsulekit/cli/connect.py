"""`capsule connect` and `hook`."""

import json
import os
from pathlib import Path

import click

from capsulekit.cli.console import warn
from capsulekit.cli.shared import Verb, completing, given, opened, report
from capsulekit.clients.catalog import CLIENTS, client_named
from capsulekit.clients.connect import connect as connect_client
from capsulekit.config.paths import URL_VARIABLE
from capsulekit.errors import ModelError, choose
from capsulekit.hooks.entry import run
from capsulekit.workspace import InternalWorkspace

_ANY_MCP_CLIENT = "mcp"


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
    It also approves the workspace's command and Python sources, which it lists, and fetches the embedding model.
    """
    name = choose("client", client, (*CLIENTS, _ANY_MCP_CLIENT))
    chosen = None if name == _ANY_MCP_CLIENT else client_named(name)
    with InternalWorkspace.open_or_borrow(given("home"), given("agent"), if_broken=remove) as found:
        project = project or found.home
        is_new = found.is_borrowed and not remove
        result = connect_client(found, chosen, project, remove=remove, dry_run=dry_run or is_new)
        if is_new and not dry_run:  # only now that the client's settings are known to be readable
            InternalWorkspace.start(found.home, given("agent"))
            result = connect_client(opened(), chosen, project, remove=False, dry_run=False)
        if chosen and not (remove or dry_run):
            _fetch_model()
        lacks_url = not found.config.store.url
    lines = [f"{'Would start' if dry_run else 'Started'} a workspace in {found.home}."] if is_new else []
    lines += [f"{'Would change' if dry_run else 'Changed'} {path}." for path in result.changed]
    if chosen is None:
        lines.append(json.dumps({"mcpServers": {"capsule": result.server}}, indent=2))
    elif not result.changed:
        lines.append("The settings need no change.")
    lines += [
        f"{'Would approve' if dry_run else 'Approved'} to run at each wake: {source}" for source in result.sources
    ]
    if os.environ.get(URL_VARIABLE) and lacks_url and not remove:
        warn(f"a client may hide {URL_VARIABLE} from its hooks and MCP servers. Put the URL in [store] url.")
    report(result, "\n".join([*lines, result.to_approve]))


@click.command(cls=Verb, reports=False, example="capsule hook claude-code < payload.json")
@click.argument("client", shell_complete=completing(CLIENTS))
def hook(client: str) -> None:
    """Answer one hook event from a client. `connect` registers this."""
    run([client, *(f"--{name}={given(name)}" for name in ("home", "agent") if given(name))])


def _fetch_model() -> None:
    """Now, since a hook never downloads."""
    try:
        opened().fetch_model()
    except ModelError as error:
        warn(f"hints will go by identifiers alone: {error}.")
