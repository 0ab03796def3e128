"""Threads of work: where each session works, and whose handoff it is given."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.sessions.instances import Instance, Start, mark_of_a_brief
from capsulekit.sessions.summary import InGit, Summary, stored_summary
from capsulekit.store import digests, sessions
from capsulekit.store.sessions import SessionRow
from capsulekit.system.clock import DAY
from capsulekit.system.worktrees import DETACHED, branch_of, checkout_of, has_branch, in_main_worktree, stamp_of
from capsulekit.text.lines import clip, one_line

RECENT = 14 * DAY
_LOOKED_AT = 20


def arrive(context: Context, instance: Instance) -> None:
    """Records the start of a client's session, and decides whose handoff it gets."""
    if not (instance.session and instance.start):
        return
    with context.db.writing():
        row = seen(context, sessions.find(context.db, context.agent, instance.session), instance)
        if not has_handoff(context, row.session):
            cleared = _cleared(context, row, instance)
            latest = None if cleared else latest_here(context, row)
            row = row._replace(given=latest.session if latest else cleared)
        sessions.save(context.db, row)
    if row.given and may_be_for_something_else(context, instance):
        mark = mark_of_a_brief(context.paths.cache, row.session)
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def may_be_for_something_else(context: Context, instance: Instance) -> bool:
    """A client's new session. It gets the likeliest threads in brief."""
    is_new = instance.start in (Start.NEW, Start.CLEARED, Start.NEW_OR_CLEARED) and not context.is_in_loop()
    return is_new and bool(instance.client) and not has_handoff(context, instance.session or "")


def seen(context: Context, row: SessionRow, instance: Instance) -> SessionRow:
    """The row with where it works now. A transcript's own word on the branch stands until HEAD is seen to move."""
    top = checkout_of(context.paths.project)
    if top and row.folder and not instance.client and not _is_same_repository(Path(row.folder), top):
        return row  # a transcript from elsewhere was handed over
    head = (one_line(branch_of(top) or "", 200) or None) if top else None
    return row.on_branch(head if row.branch is None or row.head not in (None, head) else row.branch)._replace(
        client=instance.client or row.client,
        folder=row.folder or one_line(str(context.paths.project), 900),
        worktree=one_line(str(top), 900) if top else None,
        head=head,
        process=instance.process or row.process,
        is_scripted=int(row.is_scripted or instance.is_scripted),
        in_loop=int(context.is_in_loop()),
        seen_at=context.db.now(),
    )


def given_to(context: Context, instance: Instance) -> SessionRow | None:
    """Its own if it has one, then the one that it started with, then the latest of this branch and worktree."""
    db, agent = context.db, context.agent
    row = sessions.find(db, agent, instance.session) if instance.session else SessionRow(agent, "", "")
    for name in filter(None, (row.session, row.given)):
        if has_handoff(context, name):
            return sessions.find(db, agent, name)
    here = seen(context, SessionRow(agent, row.session, ""), instance)
    return latest_here(context, here._replace(in_loop=1) if instance.start is Start.LOOP else here)


def latest_here(context: Context, here: SessionRow) -> SessionRow | None:
    """A loop keeps to its own thread. A scripted session that left nothing counts only where there is no other."""

    def ends(**equal: str | int | None) -> Iterator[SessionRow]:
        rows = sessions.thread_ends(context.db, context.agent, _LOOKED_AT, 0, **equal)
        return (row for row in rows if row.session != here.session)

    if here.in_loop and (own := next(ends(in_loop=1), None)):
        return own
    for is_one_off in (0, 1):
        if here.worktree is None:
            found = list(ends(is_slight=is_one_off))
        else:
            found = [row for row in ends(is_slight=is_one_off, branch=here.branch) if _may_go_on_in(row, here)]
            found += [row for row in ends(is_slight=is_one_off, worktree=None) if _has_no_branch_here(row, here)]
            found = found or [row for row in islice(ends(is_slight=is_one_off), 1) if _moved_to(context, row, here)]
        if found:
            return max(found, key=lambda row: row.handed_off_at or 0)
    return None


def others(context: Context, own: SessionRow | None, most: int) -> tuple[list[SessionRow], int]:
    """The latest of the other recent threads, and how many there are in all."""
    db, since = context.db, context.db.now() - RECENT
    ends = sessions.thread_ends(db, context.agent, most + 1, since, is_slight=0)
    listed = [row for row in ends if not own or row.session not in (own.session, own.continues)][:most]
    is_counted = bool(own and not own.is_slight and (own.handed_off_at or 0) >= since)
    total = len(listed) if len(ends) <= most else sessions.count_thread_ends(db, context.agent, since) - is_counted
    return listed, total


def calling_session(
    context: Context, named: Sequence[str], processes: Sequence[str], *, may_be_stale: bool
) -> str | None:
    """`named` are the ids in the environment. Where one client runs inside another, the one seen last is meant."""
    known = sessions.among(context.db, context.agent, named)
    processes = [*processes, *(row.process for row in known if row.process and may_be_stale)]
    if in_process := sessions.last_in_process(context.db, context.agent, processes):
        known.append(in_process)
    return max(known, key=lambda row: row.seen_at or 0).session if known else next(iter(named), None)


def has_handoff(context: Context, session: str) -> bool:
    return bool(digests.latest(context.db, context.agent, 1, session))


def in_git(context: Context, session: str, summary: Summary) -> InGit:
    """What git says now of the work, if that is known to be this repository's. Git is asked only after a change."""
    row, here = sessions.find(context.db, context.agent, session), checkout_of(context.paths.project)
    if not (summary.changes and row.worktree and here):
        return InGit()
    there = Path(row.worktree)
    is_there = checkout_of(there) == there
    if (stamp := stamp_of(there if is_there else here, summary.changes.files)) == summary.in_git.stamp:
        return summary.in_git
    from capsulekit.system.commits import Git, GitFailed

    try:
        if is_there and (files := Git(there).uncommitted(summary.changes.files)):
            return InGit(f"Git says now: not committed: {clip(', '.join(files), 200)}.", stamp)
        commit = Git(here).commit_of(*summary.changes)
    except GitFailed as error:
        return InGit(f"What git says now is UNKNOWN: {error}.")
    if commit is None and row.branch not in (None, DETACHED) and not has_branch(here, row.branch or ""):
        return InGit(f"Git says now: there is no branch {row.branch}, and no commit of this work.", stamp)
    if commit is None:
        return InGit("Git says now: these files have no uncommitted change." if summary.changes.files else "", stamp)
    others = clip(", ".join(each for each in commit.branches if each != row.branch), 120)
    if row.branch in commit.branches:
        place = f" on {row.branch}{others and f', and also in {others}'}"
    else:
        place = f", which is on {others or 'no branch'} and not on {row.branch}"
    return InGit(
        f"Git says now: {'' if summary.changes.commit else 'its files were next '}committed as {commit.id}{place}.",
        stamp,
    )


def _cleared(context: Context, row: SessionRow, instance: Instance) -> str | None:
    """The session before it in the same client process, or what that one was given if it did nothing."""
    if instance.start not in (Start.CLEARED, Start.NEW_OR_CLEARED) or not instance.process:
        return None
    before = sessions.last_in_process(context.db, context.agent, [instance.process], row.session)
    if before is None or before.worktree != row.worktree:  # one server may run the sessions of several terminals
        return None
    if instance.start is Start.NEW_OR_CLEARED and (before.branch, before.client) != (row.branch, row.client):
        return None
    return before.session if has_handoff(context, before.session) else before.given


def _may_go_on_in(row: SessionRow, here: SessionRow) -> bool:
    """A branch takes its thread along when it moves to another worktree."""
    if row.worktree in (None, here.worktree):
        return True
    there = Path(row.worktree or "")
    return row.branch != DETACHED and (checkout_of(there) != there or branch_of(there) != row.branch)


def _moved_to(context: Context, row: SessionRow, here: SessionRow) -> bool:
    """Its work was committed on this branch, and is not on its own."""
    changes = stored_summary(context, row.session).changes
    if not (changes and here.worktree):
        return False
    from capsulekit.system.commits import Git, GitFailed

    try:
        commit = Git(Path(here.worktree)).commit_of(*changes)
    except GitFailed:  # the thread is still listed among the others
        return False
    return commit is not None and here.branch in commit.branches and row.branch not in commit.branches


def _has_no_branch_here(row: SessionRow, here: SessionRow) -> bool:
    """Nothing ties it to any branch of this repository."""
    return row.branch is None or not has_branch(Path(here.worktree or ""), row.branch)


def _is_same_repository(folder: Path, top: Path) -> bool:
    other = checkout_of(folder) if os.path.isdir(folder) else None  # noqa: PTH112 - it may be any text at all
    return other is not None and in_main_worktree(other) == in_main_worktree(top)
