"""A repository's branch, latest commits, and work that is not committed or not pushed."""

import time
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from capsulekit.errors import SourceError
from capsulekit.sources import LocalState, Reading, Request, Scope
from capsulekit.system.capture import capture
from capsulekit.text.lines import clip, count

_FILES_NAMED = 5


def git(folder: Path, *arguments: str, timeout: float) -> str:
    """The output of a git command that takes no lock and starts no file monitor."""
    quiet = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false")
    result = capture(("git", *quiet, *arguments), folder, timeout)
    if result.status and not result.cut_off:
        raise SourceError(f"git {arguments[0]} failed with {result.complaint}")
    return result.output


class GitSource(LocalState):
    path: str = "."
    commits: Annotated[int, Meta(ge=1, le=1000)] = 5

    @property
    def scope(self) -> Scope:
        return Scope([f"git:{self.path}"], f"the current branch and its last {self.commits} commits", self.commits)

    def __call__(self, request: Request) -> Reading:
        deadline = time.monotonic() + request.timeout

        def ask(*arguments: str) -> str:
            return git(request.path(self.path), *arguments, timeout=deadline - time.monotonic())

        header, *changes = ask("status", "--porcelain", "--branch").splitlines()
        branch, _, tracking = header.removeprefix("## ").partition("...")
        if branch.startswith("No commits yet"):
            return Reading(summary=f"{branch}; {_uncommitted(changes)}.")
        if tracking and not tracking.endswith("[gone]"):
            upstream, _, distance = tracking.partition(" ")
            pushed = _distance(upstream, distance)
        elif ask("remote"):
            unpushed = int(ask("rev-list", "--count", "HEAD", "--not", "--remotes"))
            pushed = f"no upstream, {count(unpushed, 'commit')} unpushed"
        else:
            pushed = "no remote, so all is unpushed"
        log = ask("log", f"-{self.commits}", "--no-show-signature", "--format=%h %s (%cr)", "--")
        return Reading(log.rstrip("\n").split("\n"), f"Branch {branch}; {pushed}; {_uncommitted(changes)}.")


def _distance(upstream: str, distance: str) -> str:
    """Words for git's "[ahead 2, behind 1]"."""
    counts = dict(part.split() for part in distance.strip("[]").split(", ") if part)
    ahead = f"{count(int(counts['ahead']), 'commit')} unpushed" if "ahead" in counts else "all pushed"
    return f"{ahead} to {upstream}" + (f", {counts['behind']} behind" if "behind" in counts else "")


def _uncommitted(changes: list[str]) -> str:
    if not changes:
        return "nothing uncommitted"
    named = ", ".join(clip(change[3:], 60) for change in changes[:_FILES_NAMED])
    rest = len(changes) - _FILES_NAMED
    return f"uncommitted: {named}" + (f" and {rest} more (`git status`)" if rest > 0 else "")
