"""The `capsule` group, and the list of its commands."""

from importlib import import_module
from typing import Any

import click

from capsulekit.cli.shared import exiting_cleanly, report_failure, workspace_options
from capsulekit.errors import unknown

# Command: module. Only the one that runs is imported.
COMMANDS = {
    "init": "projects",
    "wake": "wake",
    "note": "wake",
    "handoff": "wake",
    "check": "wake",
    "once": "ledger",
    "ledger": "ledger",
    "run": "run",
    "status": "run",
    "ingest": "ingest",
    "sessions": "ingest",
    "show": "ingest",
    "remember": "memory",
    "recall": "memory",
    "hint": "memory",
    "memories": "memory",
    "pin": "memory",
    "unpin": "memory",
    "share": "memory",
    "forget": "memory",
    "redact": "transfer",
    "consolidate": "memory",
    "shadow": "shadow",
    "trace": "shadow",
    "connect": "connect",
    "projects": "projects",
    "hook": "connect",
    "mcp": "run",
    "doctor": "run",
    "export": "transfer",
    "import": "transfer",
    "restore": "transfer",
    "ui": "run",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS:
            commands = vars(import_module(f"capsulekit.cli.{COMMANDS[cmd_name]}")).values()
            return next(each for each in commands if isinstance(each, click.Command) and each.name == cmd_name)
        if ctx.resilient_parsing:
            return None
        raise unknown("command", cmd_name, COMMANDS)

    def invoke(self, ctx: click.Context) -> Any:
        with exiting_cleanly(report_failure):
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    params=workspace_options(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Example: capsule init && capsule wake",
)
@click.version_option(package_name="capsulekit", message="capsulekit %(version)s")
def capsule() -> None:
    """Continuity for AI agents that lose their context."""
