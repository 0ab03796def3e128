"""`capsule doctor`."""

import sys

import click

from capsulekit.cli.shared import Verb, opened, report
from capsulekit.clients.connect import diagnose_hooks


@click.command(cls=Verb, example="capsule doctor")
def doctor() -> None:
    """Check the store, index, model, hooks and recent faults.

    Exits 1 if something needs repair.
    """
    workspace = opened()
    checks = workspace.examine(diagnose_hooks(workspace))
    lines = [
        f"{'ok     ' if each.ok else 'PROBLEM'} {each.part}: {each.state}"
        + (f"\n        {each.fix}" if each.fix else "")
        for each in checks
    ]
    findings = [each for each in checks if not each.ok]
    report({"checks": checks, "findings": findings}, "\n".join(lines))
    sys.exit(bool(findings))
