"""`capsule once` and `ledger`."""

import sys

import click

from capsulekit.cli.shared import Verb, completing, given, opened, report, warn, workspace_options
from capsulekit.errors import BadInput
from capsulekit.ledger.listing import STATES, Ledger, ledger_text, settling
from capsulekit.ledger.once import Policy
from capsulekit.ledger.once_command import run_once, shell_check
from capsulekit.text.lines import as_lines, flatten

_TRY_AGAIN = 75
_STDOUT, _STDERR = 1, 2
_every = click.option("--every", metavar="DURATION", help="Let a done key run again after this long.")
_token = click.option("--token", help="From `ledger claim`. With it, nothing changes if a newer claim exists.")
_attempt = click.option("--attempt", metavar="ID", help="From `ledger list` or wake, and to the same effect.")


class _KeyThenCommand(Verb):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Without the `--`, a command's word could be taken for the key, or its flags for ours."""
        command = args[args.index("--") + 1 :] if "--" in args else []
        rest = super().parse_args(ctx, args)
        if not ctx.resilient_parsing and list(ctx.params["command"]) != command:
            raise BadInput("nothing was run. Give one key, then --, then the command: capsule once KEY -- COMMAND")
        return rest


@click.command(cls=_KeyThenCommand, example="capsule once reply:4471 --check 'grep -q 4471 sent.log' -- ./send.sh 4471")
@click.argument("key")
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--check", metavar="COMMAND", help="Settles doubt: exits 0 if it happened, a silent 1 if it did not.")
@click.option("--retry", is_flag=True, help="Run it even if an earlier try is in doubt. Only for what is safe twice.")
@_every
@click.option("--lease", metavar="DURATION", default="1h", show_default=True, help="In doubt if not over by then.")
def once(key: str, command: tuple[str, ...], check: str | None, retry: bool, every: str | None, lease: str) -> None:
    """Run a command at most once.

    A repeat exits 0 and says when it was done. Exits 75 while the key is running or in doubt.
    """
    policy = Policy.of(shell_check(check) if check else None, retry, every, lease)
    ran = run_once(opened().context, key, command, policy, _STDERR if given("json") else _STDOUT)
    if ran.status and ran.message:
        warn(ran.message)
    report(ran.outcome, "" if ran.status else ran.message)
    sys.exit(1 if ran.status == _TRY_AGAIN else ran.status)


@click.group(params=workspace_options(), epilog="Example: capsule ledger list --state in_doubt")
def ledger() -> None:
    """List, claim and settle actions in steps."""


@ledger.command("list", cls=Verb, example="capsule ledger list --prefix reply:\ncapsule ledger list --key reply:4471")
@click.option("--state", shell_complete=completing(STATES), help="Only in_doubt, running, done or released.")
@click.option("--prefix", default="", help="Only keys that start with this.")
@click.option("--key", help="One key, with its history.")
@click.option("--limit", type=click.IntRange(1), help="At most this many. Default: 100, or all with --json.")
def list_actions(state: str | None, prefix: str, key: str | None, limit: int | None) -> None:
    """List actions, those in doubt first."""
    if key is not None:
        action = opened().action(key)
        changes = action.history if action else []
        lines = [f"{each.time}  {each.state:8}  {each.agent}  {flatten(each.detail)}" for each in changes]
        report(Ledger([action], 1) if action else Ledger([], 0), as_lines(lines) or f"{key} was never claimed.")
        return
    found = opened().actions(state, prefix=prefix, limit=limit or (None if given("json") else 100))
    report(found, ledger_text(found))


@ledger.command(cls=Verb, example="capsule ledger claim reply:4471 && ./send.sh && capsule ledger done reply:4471")
@click.argument("key")
@click.option("--lease", metavar="DURATION", default="10m", show_default=True, help="In doubt if not settled by then.")
@_every
def claim(key: str, lease: str, every: str | None) -> None:
    """Claim a key before acting elsewhere.

    Act only on exit 0. Exits 1 if it is done, and 75 if it is running or in doubt.
    """
    workspace = opened()
    action = workspace.claim(key, lease=lease, every=every)
    finish = settling(workspace.command, "done", action)
    report(Ledger([action], 1), f"Claimed {action.key} for {lease}. Act now, then run `{finish}`.")


@ledger.command(cls=Verb, example='capsule ledger done reply:4471 --result "Found in the sent folder"')
@click.argument("key")
@click.option("--result", default="", metavar="TEXT", help="What a repeat will be told.")
@_token
@_attempt
def done(key: str, result: str, token: str | None, attempt: str | None) -> None:
    """Record that the action happened."""
    workspace = opened()
    is_unclaimed, action = workspace.action(key) is None, workspace.done(key, result, token=token, attempt=attempt)
    if is_unclaimed:
        undo = settling(workspace.command, "release", action, "--force")
        warn(f"{action.key} was never claimed, and now counts as done. If that was a typo, run `{undo}`.")
    report(Ledger([action], 1), ledger_text(Ledger([action], 1)))


@ledger.command(cls=Verb, example='capsule ledger release reply:4471 --why "Not in the sent folder"')
@click.argument("key")
@click.option("--why", default="", metavar="TEXT", help="Kept in the history.")
@_token
@_attempt
@click.option("--force", is_flag=True, help="Also a key that is done, or running on another host.")
def release(key: str, why: str, token: str | None, attempt: str | None, force: bool) -> None:
    """Record that it did not happen, so that it may run."""
    action = opened().release(key, why, token=token, attempt=attempt, force=force)
    report(Ledger([action], 1), ledger_text(Ledger([action], 1)))
