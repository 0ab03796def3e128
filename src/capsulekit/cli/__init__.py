"""The command line: parse, call one verb, print."""

import os
import signal
import sys
from importlib import import_module
from typing import Any

import click

from capsulekit.cli.shared import fail, workspace_options
from capsulekit.errors import CapsuleError, unknown

# Command: module. Only the one that runs is imported.
COMMANDS = {
    "init": "waking",
    "wake": "waking",
    "note": "waking",
    "handoff": "waking",
    "check": "waking",
    "once": "acting",
    "ledger": "acting",
    "run": "acting",
    "ingest": "reading",
    "show": "reading",
    "remember": "remembering",
    "recall": "remembering",
    "memories": "remembering",
    "forget": "remembering",
    "consolidate": "remembering",
    "shadow": "auditing",
    "trace": "auditing",
    "connect": "connecting",
    "hook": "connecting",
    "mcp": "connecting",
    "doctor": "connecting",
    "export": "moving",
    "import": "moving",
    "ui": "connecting",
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
        # Exiting instead of dying lets us end the commands that we started.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        try:
            return super().invoke(ctx)
        except CapsuleError as error:
            fail(error)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(128 + signal.SIGPIPE)
        except OSError as error:
            fail(CapsuleError(f"{error}. Check the path, its permissions and the free disk space."))


@click.group(
    cls=_Commands,
    params=workspace_options(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Example: capsule init && capsule wake",
)
@click.version_option(package_name="capsulekit", message="capsulekit %(version)s")
def capsule() -> None:
    """Continuity for AI agents that lose their context."""
