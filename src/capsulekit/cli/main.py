"""The `capsule` group, and the list of its commands."""

import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from capsulekit.cli.shared import report, warn, workspace_options
from capsulekit.errors import CapsuleError, unknown
from capsulekit.text.redact import redact

# Only the module of the command that runs is imported.
_MODULES = {
    "projects": ("init", "projects"),
    "connect": ("connect", "hook"),
    "wake": ("wake", "note", "handoff", "check"),
    "ledger": ("once", "ledger"),
    "memory": ("remember", "recall", "hint", "memories", "pin", "unpin", "share", "forget", "consolidate"),
    "ingest": ("ingest", "sessions", "show"),
    "shadow": ("shadow", "trace"),
    "run": ("run", "status", "doctor", "mcp", "ui"),
    "transfer": ("export", "import", "restore", "redact"),
}
COMMANDS = {command: module for module, commands in _MODULES.items() for command in commands}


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
        """Turns a failure or a signal into a message and an exit status."""
        # Exiting instead of dying lets us end the commands that we started.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)
        except (CapsuleError, OSError) as cause:
            remedy = "Check the path, its permissions and the free disk space."
            error = cause if isinstance(cause, CapsuleError) else CapsuleError(f"{cause}. {remedy}")
            warn(str(error))
            report({"error": redact(str(error)), "type": type(error).__name__}, "")
            sys.exit(error.exit_status)


@click.group(
    cls=_Commands,
    params=workspace_options(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Example: capsule init && capsule wake",
)
@click.version_option(package_name="capsulekit", message="capsulekit %(version)s")
def capsule() -> None:
    """Continuity for AI agents that lose their context."""
