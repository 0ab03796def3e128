"""What git says now of some work: which of its files are not committed, and which branches have its commit."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_PATIENCE = 2  # seconds


class GitFailed(Exception):
    pass


class Commit(NamedTuple):
    id: str
    branches: list[str]


def uncommitted(top: Path, files: Sequence[str]) -> list[str]:
    if not files:
        return []
    listed = _git(top, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--", *files)
    return [entry[3:] for entry in listed.split("\0") if entry]


def commit_of(top: Path, files: Sequence[str], edited_at: float | None, own_commit: str | None) -> Commit | None:
    """The first to change these files after their last edit, which a rebase keeps true. Else the one that is named."""
    found = []
    if files and edited_at:
        found = _git(top, "rev-list", "--branches", f"--max-age={int(edited_at)}", "--", *files).split()
    if own_commit and not found:
        found = _git(top, "rev-list", "-1", "--ignore-missing", "--end-of-options", own_commit, "--").split()
    if not found:
        return None
    branches = _git(top, "for-each-ref", "--format=%(refname:lstrip=2)", "--contains", found[-1], "refs/heads")
    return Commit(found[-1][:7], branches.split())


def _git(top: Path, *arguments: str) -> str:
    command = ("git", "--no-optional-locks", "--literal-pathspecs", "-c", "core.fsmonitor=false", *arguments)
    try:
        done = subprocess.run(
            command, cwd=top, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE, check=False
        )
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise GitFailed(f"`git {arguments[0]}` gave no answer") from error
    if done.returncode:
        raise GitFailed(done.stderr.decode(errors="replace").strip().partition("\n")[0])
    return done.stdout.decode(errors="replace")
