"""What git says now: of work, whether it is committed or merged, and of names, whether they are in the code."""

import subprocess
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from capsulekit.errors import CapsuleError
from capsulekit.system.worktrees import MAIN_BRANCHES, has_branch


class GitFailed(CapsuleError):
    pass


class Commit(NamedTuple):
    id: str
    branches: list[str]


def folders_of(files: Collection[str]) -> set[str]:
    return {file[: place + 1] for file in files for place, character in enumerate(file) if character == "/"}


class Git(NamedTuple):
    top: Path
    patience: float = 2  # seconds for each command

    def uncommitted(self, files: Sequence[str]) -> list[str]:
        if not files:
            return []
        literal = (f":(literal){file}" for file in files)
        listed = self._run("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--", *literal)
        return [entry[3:] for entry in listed.split("\0") if entry]

    def commit_of(self, files: Sequence[str], edited_at: float | None, own_commit: str | None) -> Commit | None:
        """The first to change these files after their last edit, which a rebase keeps true. Else the one named."""
        found, literal = [], [f":(literal){file}" for file in files]
        if files and edited_at:
            found = self._run("rev-list", "--branches", f"--max-age={int(edited_at)}", "--", *literal).split()
        if own_commit and not found:
            found = self._run("rev-list", "-1", "--ignore-missing", "--end-of-options", own_commit, "--").split()
        if not found:
            return None
        branches = self._run("for-each-ref", "--format=%(refname:lstrip=2)", "--contains", found[-1], "refs/heads")
        return Commit(found[-1][:7], branches.split())

    def main_branches(self) -> list[str]:
        named = self._run("symbolic-ref", "-q", "refs/remotes/origin/HEAD").strip().removeprefix("refs/remotes/origin/")
        return [name for name in dict.fromkeys((named, *MAIN_BRANCHES)) if name and has_branch(self.top, name)]

    def refs_of(self, branches: Sequence[str]) -> list[str]:
        """Here and at the origin, since whoever works in worktrees seldom brings the main branch up to date."""
        refs = [f"refs/{place}/{each}" for each in branches for place in ("heads", "remotes/origin")]
        return self._run("for-each-ref", "--format=%(refname)", *refs).split() if refs else []

    def fork(self, commit: str, *refs: str) -> str | None:
        """The last commit before it that one of these has."""
        return self._run("merge-base", commit, *refs).strip() if refs else None

    def was_committed_to(self, branch: str) -> bool:
        return "\ncommit" in self._run("log", "--walk-reflogs", "--format=%n%gs", f"refs/heads/{branch}", "--")

    def last_tip(self, branch: str) -> str | None:
        """Of a deleted branch, where it was when it was last left, or merged here."""
        if has_branch(self.top, branch):
            return self._run("rev-parse", f"refs/heads/{branch}").strip()
        moves = self._run("log", "--walk-reflogs", "-2000", "--format=%H %gs").splitlines()
        for (commit, step), (before, _) in pairwise(move.split(" ", 1) for move in moves):
            if step.startswith((f"merge {branch}: ", f"checkout: moving from {branch} to ")):
                return commit if step.startswith("merge") else before
        return None

    def is_merged(self, tip: str, main: str) -> bool:
        """Also by rebase or squash: then the main branch has each of its changes, or all of them as one."""
        if not self.exists(tip) or not (fork := self.fork(tip, main)):
            return False
        if fork == tip or "+" not in self._run("cherry", main, tip):
            return True
        later = self._run("rev-list", "-500", f"{fork}..{main}")
        changes = self._run("diff-tree", "--stdin", "-p", "-U0", given=f"{tip} {fork}\n{later}")
        ids = {commit: change for change, commit in map(str.split, self._run("patch-id", given=changes).splitlines())}
        return ids.pop(tip, None) in ids.values()

    def exists(self, commit: str) -> bool:
        return bool(self._run("rev-list", "-1", "--ignore-missing", commit, "--"))

    def has_names(self, names: Collection[str]) -> set[str]:
        """Those that are a word in a file of the working tree. A changelog or a shared memory may outlast the code."""
        search = ("grep", "--untracked", "-I", "-h", "-o", "-w", "-F", "--no-line-number", "--no-column", "--no-color")
        return set(self._run(*search, "-f", "-", "--", ":!*.md", given="\n".join(names)).split()) if names else set()

    def files_ending(self, paths: Collection[str]) -> list[str]:
        """A folder's path ends in a slash, and is found as one too."""
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--")
        patterns = [f":(glob)**/{path}{'**' * path.endswith('/')}" for path in paths if ".." not in path]
        listed = self._run(*listing, *patterns).split("\0") if patterns else []
        files = [path for path in listed if path and (self.top / path).exists()]
        return [*files, *folders_of(files)]

    def moved_files(self, old: str, new: str) -> dict[str, str | None]:
        """The new name of each, or None if it was deleted."""
        changes = self._run("diff-tree", "-r", "-M", "--name-status", "--diff-filter=DR", old, new).splitlines()
        return {fields[1]: (*fields, None)[2] for fields in (change.split("\t") for change in changes)}

    def removed_lines(self, old: str, new: str) -> set[str]:
        return {line for line in self._run("diff-tree", "-p", "-M", "-U0", old, new).splitlines() if line[:1] == "-"}

    def last_to_change(self, name: str, old: str, new: str, *, is_file: bool) -> str:
        which = ("--", f":(literal){name}") if is_file else (f"-S{name}",)
        return self._run("log", "-1", "--format=%H", "--no-show-signature", f"{old}..{new}", *which).strip() or new

    def _run(self, *arguments: str, given: str = "") -> str:
        """A status of 1 says that there is no such thing."""
        command = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false", *arguments)
        try:
            done = subprocess.run(
                command, cwd=self.top, input=given.encode(), capture_output=True, timeout=self.patience, check=False
            )
        except (OSError, ValueError, subprocess.TimeoutExpired) as error:
            raise GitFailed(f"`git {arguments[0]}` gave no answer") from error
        if done.returncode not in (0, 1):
            raise GitFailed(done.stderr.decode(errors="replace").strip().partition("\n")[0])
        return done.stdout.decode(errors="replace")
