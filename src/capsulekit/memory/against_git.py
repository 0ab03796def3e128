"""Checks memories against the repository: whether the code that they name is still there, and their branch merged."""

from collections.abc import Collection

from capsulekit.config.context import Context
from capsulekit.memory.evidence import prepare
from capsulekit.store import cues, memories, tables
from capsulekit.store.code_changes import CHANGES, EVERY_BRANCH, Change
from capsulekit.store.memories import MemoryRow
from capsulekit.store.settings import BRANCHES, CODE_CHECKED, Branch
from capsulekit.system.commits import Git, GitFailed
from capsulekit.system.worktrees import DETACHED, MAIN_BRANCHES, branch_of, checkout_of, commit_of
from capsulekit.text.cues import cue_of_file, names_in, paths_in

_MOST_NEW = 200


def check(context: Context, *, in_a_hurry: bool) -> None:
    """It asks git only when HEAD has moved or a memory is new. What a hook has no time for is left to the tidying."""
    top = checkout_of(context.paths.project)
    branch, head = (branch_of(top), commit_of(top)) if top else (None, None)
    if not (top and branch and head) or branch == DETACHED:
        return
    db, git = context.db, Git(top, patience=0.5 if in_a_hurry else 120)
    known, new = BRANCHES.get(db).get(branch), memories.written_since(db, CODE_CHECKED.get(db), _MOST_NEW)
    has_moved = known is None or known.checked != head
    if (not new and not has_moved) or (in_a_hurry and known and known.tip == head != known.checked):
        return
    try:
        main = git.main_branch()
        known = known or Branch(*[git.fork(main, head) or head] * 3)
        _save(context, branch, known._replace(tip=head))
        if known.checked != head and git.exists(known.checked):
            _note_changes(context, git, EVERY_BRANCH if branch == main else branch, known.checked, head)
        _save(context, branch, known._replace(tip=head, checked=head))
        if new:
            _note_names(context, git, new)
        if main and (has_moved or branch not in MAIN_BRANCHES):
            _note_merges(context, git, main)
    except GitFailed:
        if not in_a_hurry:
            raise


def _save(context: Context, name: str, branch: Branch) -> None:
    with context.db.writing():
        BRANCHES.put(context.db, BRANCHES.get(context.db) | {name: branch})


def _note_names(context: Context, git: Git, rows: Collection[MemoryRow]) -> None:
    """Only what is there now can be missed later."""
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
    removed = {name for line in git.removed_lines(old, head) for name in names_in(line)}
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
                CHANGES.save(db, Change(memory_id, branch, name, commit, moves.get(name)))
                if new_name := moves.get(name):
                    cues.add(db, memory_id, [cue_of_file(new_name), f"has {new_name}"])


def _note_merges(context: Context, git: Git, main: str) -> None:
    db, known = context.db, BRANCHES.get(context.db)
    for name in memories.unmerged_branches(db):
        seen = known.get(name)
        tip = git.last_tip(name) or (seen and seen.tip)
        if name == main or (tip and not (seen and tip == seen.fork) and git.is_merged(tip, main)):
            with context.writing():
                memories.mark_merged(db, name)


def _is_meant(path: str, written: str) -> bool:
    return f"/{path}".endswith(f"/{written}")
