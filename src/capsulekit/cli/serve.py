"""`capsule mcp` and `ui`."""

import os
from pathlib import Path

import click

from capsulekit.cli.console import say
from capsulekit.cli.shared import Verb, opened


@click.command(cls=Verb, reports=False, example="capsule mcp --home /srv/shop")
def mcp() -> None:
    """Serve the MCP tools on stdin and stdout."""
    from capsulekit.mcp.server import Server

    Server(opened(approved_only=True).seen_from(Path.cwd())).run()
    os._exit(0)  # the model may be at work in another thread, and would abort in an orderly exit


@click.command(cls=Verb, reports=False, example="capsule ui --port 8750")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="On 127.0.0.1. Default: any that is free.")
def ui(port: int) -> None:
    """Serve a local, read-only page.

    Open the address that it prints; Ctrl-C ends it.
    """
    from capsulekit.web.server import serve

    serve(opened(), port, say)
