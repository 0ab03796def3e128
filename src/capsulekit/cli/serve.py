"""`capsule mcp` and `ui`."""

import os
from pathlib import Path

import click

from capsulekit.cli.shared import Verb, given, say, scope_option
from capsulekit.config.finding import Seeker, find_paths, named_paths
from capsulekit.config.user_data import is_excluded, known_workspaces
from capsulekit.errors import NoWorkspace
from capsulekit.workspace import Workspace


@click.command(cls=Verb, reports=False, example="capsule mcp --home /srv/shop")
@scope_option
def mcp(scope: str | None) -> None:
    """Serve the MCP tools on stdin and stdout."""
    from capsulekit.mcp.server import Server, serve_no_tools

    if scope == "user" and is_excluded(Path.cwd()):
        serve_no_tools()
        return
    seeker = Seeker.CLIENT if scope else Seeker.COMMAND
    paths = find_paths(given("home"), seeker=seeker).seen_from(Path.cwd())
    Server(Workspace(paths, given("agent"), approved_only=True).checked()).run()
    os._exit(0)  # the model may be at work in another thread, and would abort in an orderly exit


@click.command(cls=Verb, reports=False, example="capsule ui --port 8750")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1. Default: any that is free.")
@click.option(
    "--edit", is_flag=True, help="Allow pinning, correcting and forgetting, closing notes and settling actions."
)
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
    with Workspace(paths, given("agent")) as workspace:  # the page says if capsule.toml is broken
        serve(workspace, port, say, may_edit=edit)
