"""The worktrees of a git repository, read from git's own files, since a hook has no time to start git."""

import os
import re
from contextlib import suppress
from pathlib import Path

DETACHED = "HEAD"
MAIN_BRANCHES = ("main", "master")


def checkout_of(folder: Path) -> Path | None:
    """The top of the worktree that the folder is in."""
    for top in (folder, *folder.parents):
        if top.name == ".capsule":  # the workspaces that we keep in there are not about the code around them
            return None
        if os.path.lexists(top / ".git"):
            return top
    return None


def in_main_worktree(folder: Path) -> Path:
    """The same folder in the main worktree. A bare repository has none, so a folder inside it stands in."""
    top = checkout_of(folder)
    if top is None or not (top / ".git").is_file():
        return folder
    common = common_folder(top)
    if common is None or common == _own_folder(top):  # a submodule has such a file too
        return folder
    return _main_worktree(common) / folder.relative_to(top)


def in_linked_worktrees(folder: Path) -> list[Path]:
    """The same folder in each worktree that `git worktree add` made."""
    top = checkout_of(folder)
    common = common_folder(top) if top else None
    if top is None or common is None:
        return []
    pointers = sorted(common.glob("worktrees/*/gitdir"))
    return [_followed(pointer).parent / folder.relative_to(top) for pointer in pointers]


def branch_of(top: Path) -> str | None:
    """As git names it: HEAD if none is checked out, though a rebase counts as its branch. None if git is not there."""
    own = _own_folder(top)
    for file in (own / "rebase-merge" / "head-name", own / "rebase-apply" / "head-name", own / "HEAD"):
        if file.is_file():
            _, is_branch, name = _text(file).strip().partition("refs/heads/")
            return _branch_by_git(top) if name == ".invalid" else name if is_branch else DETACHED
    return None


def commit_of(top: Path) -> str | None:
    """The one that is checked out. None before the first, and where the refs are in a reftable."""
    head, common = _own_folder(top) / "HEAD", common_folder(top)
    if common is None or not head.is_file():
        return None
    _, is_ref, ref = (commit := _text(head).strip()).partition("ref: ")
    if is_ref and (common / ref).is_file():
        commit = _text(common / ref)
    elif is_ref:
        commit = next((line for line in _text(common / "packed-refs").splitlines() if line.endswith(f" {ref}")), "")
    return found[0] if (found := re.match("[0-9a-f]{40,64}", commit)) else None


def has_branch(top: Path, branch: str) -> bool:
    common = common_folder(top) or top
    packed, ref = common / "packed-refs", f"refs/heads/{branch}"
    return os.path.lexists(common / ref) or (packed.is_file() and f" {ref}\n".encode() in packed.read_bytes())


def stamp_of(top: Path, files: list[str]) -> int:
    """It changes when these files, the index or any branch does."""
    own, common = _own_folder(top), common_folder(top) or top
    watched = [own / "index", own / "HEAD", common / "packed-refs", common / "reftable"]
    watched += common.glob("refs/heads/**/")  # git moves a branch by renaming a file in its folder
    found = [path.lstat() for path in (*watched, *(top / file for file in files)) if os.path.lexists(path)]
    return hash(tuple(sorted((each.st_ino, each.st_ctime_ns, each.st_size) for each in found)))


def is_submodule(top: Path, outer: Path) -> bool:
    """On a branch without the submodule, only the place of its git folder tells."""
    git = common_folder(outer)
    is_kept_there = git and _own_folder(top).is_relative_to(git) and not (_own_folder(top) / "commondir").exists()
    return bool(is_kept_there) or top in submodules_of(outer)


def submodules_of(top: Path) -> list[Path]:
    """Those that are checked out."""
    listed = (top / path.strip('"') for path in re.findall(r"(?m)^\s*path *= *(.*\S)", _text(top / ".gitmodules")))
    return [folder for folder in listed if os.path.lexists(folder / ".git")]


def lost_main_worktree(top: Path) -> Path | None:
    """Where a linked worktree looks for its main one, which has moved."""
    own = _own_folder(top)
    return own.parents[2] if own.match("*/.git/worktrees/*") else None


def first_commit(git: Path) -> str:
    """The first that was checked out here: where it was cloned, or where its history begins."""
    with suppress(OSError), (git / "logs" / "HEAD").open("rb") as log:
        if found := re.match(rb"[0-9a-f]+ (?!0+ )([0-9a-f]+) ", log.readline()):
            return found[1].decode()
    return ""


def origin_of(git: Path) -> str:
    """Its address, the same by SSH and by HTTPS."""
    found = re.search(
        r'(?m)^\[remote "origin"\][^[]*?^\s*url *= *(?:\w+://)?(?:[^@/\n]*@)?(\S.*)', _text(git / "config")
    )
    return found[1].strip().rstrip("/").removesuffix(".git").replace(":", "/") if found else ""


def has_commit(git: Path, commit: str) -> bool | None:
    """Whether it is in the history of any branch. None if git cannot tell."""
    from capsulekit.system.capture import capture

    with suppress(OSError):  # it is not installed, or too slow
        if capture(("git", "--git-dir=.", "for-each-ref", "--count=1", "--contains", commit), git, 3).output:
            return True
        return None if (git / "shallow").exists() else False
    return None


def _text(file: Path) -> str:
    return file.read_text("utf-8", errors="replace") if file.is_file() else ""


def _branch_by_git(top: Path) -> str:
    """A repository that keeps its refs in a reftable has only a placeholder in HEAD."""
    from capsulekit.system.capture import capture

    return capture(("git", "branch", "--show-current"), top, 5).output.strip() or DETACHED


def _own_folder(top: Path) -> Path:
    git = top / ".git"
    return _followed(git) if git.is_file() else git


def common_folder(top: Path) -> Path | None:
    """None if the repository is out of reach, as in a container that holds only the worktree."""
    own = _own_folder(top)
    if (own / "commondir").is_file():
        return _followed(own / "commondir")
    return own if own.is_dir() else None


def _main_worktree(common: Path) -> Path:
    if common.name == ".git":
        return common.parent
    if named := re.search(r"(?m)^\tworktree = (.+)$", os.fsdecode((common / "config").read_bytes())):
        return (common / named[1].strip('"')).resolve()
    return common / "capsulekit"


def _followed(pointer: Path) -> Path:
    """The path that one of git's one-line files names."""
    written = os.fsdecode(pointer.read_bytes()).removeprefix("gitdir: ").rstrip("\r\n")
    return (pointer.parent / written).resolve()
