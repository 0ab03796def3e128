"""Checks memories against the repository: whether the code that they name is still there, and their branch merged."""

import re
from collections.abc import Collection

from capsulekit.config.context import Context
from capsulekit.store import cues, memories, tables
from capsulekit.store.code_changes import CHANGES, EVERY_BRANCH, Change
from capsulekit.store.memories import MemoryRow
from capsulekit.store.settings import BRANCHES, CODE_CHECKED, Branch
from capsulekit.system.commits import Git, GitFailed, folders_of
from capsulekit.system.worktrees import DETACHED, MAIN_BRANCHES, branch_of, checkout_of, commit_of
from capsulekit.text.cues import cue_of_file, names_in, paths_in

_MOST_NEW = _MOST_BRANCHES = 200


def check(context: Context, *, in_a_hurry: bool) -> None:
    """It asks git only when HEAD has moved or a memory is new. What a hook has no time for is left to the tidying."""
    top = checkout_of(context.paths.project)
    branch, head = (branch_of(top), commit_of(top)) if top else (None, None)
    if not (top and branch and head) or branch == DETACHED:
        return
    db, git = context.db, Git(top, patience=0.5 if in_a_hurry else 120)
    known, new = BRANCHES.get(db).get(branch), memories.written_since(db, CODE_CHECKED.get(db), _MOST_NEW)
    is_checked = known and known.checked == head
    if in_a_hurry and known and (not new if is_checked else known.tip == head):  # or the last try ran out of time
        return
    try:
        mains = git.main_branches()
        may_have_merged = known is None or (branch in mains and not (is_checked and branch in MAIN_BRANCHES))
        if known is None or (known.tip == known.fork and not is_checked and not git.was_committed_to(branch)):
            fork = git.fork(head, *git.refs_of(mains)) or head
            known = Branch(fork, head, known.checked if known else fork)
        _save(context, branch, known._replace(tip=head))
        if known.checked != head and git.exists(known.checked):
            _note_changes(context, git, EVERY_BRANCH if branch in mains else branch, known.checked, head)
        _save(context, branch, known._replace(tip=head, checked=head))
        while new:
            _note_names(context, git, new)
            new = [] if in_a_hurry else memories.written_since(db, new[-1].id, _MOST_NEW)
        if may_have_merged or not in_a_hurry:
            _note_merges(context, git, mains, most=3 if in_a_hurry else 30)
    except GitFailed:
        if not in_a_hurry:
            raise


def _save(context: Context, name: str, branch: Branch) -> None:
    with context.db.writing():
        others = [(other, each) for other, each in BRANCHES.get(context.db).items() if other != name]
        BRANCHES.put(context.db, dict([*others[-_MOST_BRANCHES:], (name, branch)]))


def _note_names(context: Context, git: Git, rows: Collection[MemoryRow]) -> None:
    """Only what is there now can be missed later."""
    from capsulekit.memory.evidence import prepare

    there = git.has_names({name for row in rows for name in names_in(row.essence)})
    files = {row.id: paths_in(row.essence) for row in rows}
    present = git.files_ending({path for paths in files.values() for path in paths})
    with context.db.writing():
        for row in rows:
            names = [f"has {name}" for name in names_in(row.essence) if name in there]
            paths = [f"has {path}" for path in present if any(_is_meant(path, each) for each in files[row.id])]
            cues.add(context.db, prepare(context, row).id, [*names, *paths])
        CODE_CHECKED.put(context.db, max(row.id for row in rows))


def _note_changes(context: Context, git: Git, branch: str, old: str, head: str) -> None:
    """Looks only for what the commits have removed, and for what was missed before."""
    db, moves = context.db, git.moved_files(old, head)
    for file, new in list(moves.items()):
        for folder in folders_of([file]):
            inside = file.removeprefix(folder)
            moves[folder] = moves.get(folder) or (new.removesuffix(inside) if new and new.endswith(inside) else None)
    moves = {path: new for path, new in moves.items() if not (git.top / path).exists()}  # git may only ignore it now
    removed = {name for line in git.removed_lines(old, head) for name in re.findall(r"\w+", line[:2000])}
    earlier = CHANGES.where(db, "branch = ?", branch)
    watched = cues.holders(db, [f"has {each}" for each in (*removed, *moves)])
    holders = {cue.removeprefix("has "): ids for cue, ids in watched.items()}
    there = git.has_names({*holders, *(each.name for each in earlier)} - {*moves}) | set(
        git.files_ending({each.name for each in earlier})
    )
    gone = {name: git.last_to_change(name, old, head, is_file=name in moves) for name in holders.keys() - there}
    with db.writing():
        for each in earlier:
            if each.name in there:
                tables.delete(db, "code_changes", {"memory_id": each.memory_id, "name": each.name})
        for name, commit in gone.items():
            for memory_id in holders[name]:
                CHANGES.save(db, Change(memory_id, branch, name, commit, moves.get(name), db.now()))
                if new_name := moves.get(name):
                    cues.add(db, memory_id, [cue_of_file(new_name), f"has {new_name}"])


def _note_merges(context: Context, git: Git, mains: list[str], most: int) -> None:
    """A branch that never had a commit of its own has merged nothing."""
    known = BRANCHES.get(context.db)
    for name in memories.unmerged_branches(context.db, most):
        seen = known.get(name)
        tip = git.last_tip(name) or (seen.tip if seen else "")
        has_commits = tip and not (seen and tip == seen.fork)
        if name in mains or (has_commits and any(git.is_merged(tip, each) for each in git.refs_of(mains))):
            with context.writing():
                memories.mark_merged(context.db, name)


def _is_meant(path: str, written: str) -> bool:
    return f"/{path}".endswith(f"/{written}")
