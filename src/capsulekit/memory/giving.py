"""How a memory is put to a model: in one line, after the latest of its family, and with what is known against it."""

from collections.abc import Sequence
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.store import code_changes, in_context, memories, wakes
from capsulekit.store.code_changes import Change
from capsulekit.store.in_context import Reader
from capsulekit.store.memories import DISTILLER, MemoryRow
from capsulekit.system.clock import day
from capsulekit.system.worktrees import MAIN_BRANCHES, branch_of, checkout_of, has_branch
from capsulekit.text.lines import bullet, clip, one_line, size

_LEAST_OF_AN_ESSENCE = 100  # bytes
_A_REPEAT = 0.5  # of kinship
LONGEST_LINE = 600  # bytes
MOST_AT_ONCE, BYTES_AT_ONCE = 4, 1200  # with a prompt or a call


class Reminder(NamedTuple):
    """What a context is given after its start."""

    text: str = ""
    memories: Sequence[str] = ()  # the ids of those that it gives
    met: Sequence[str] = ()  # of those that the context had already, and whose matter has now first come up in it


class Told(NamedTuple):
    row: MemoryRow
    latest: "Told | None" = None  # of its family, unless it is that
    changes: Sequence[Change] = ()
    other_branch: str | None = None  # on which it was learnt, if that is not merged
    replaced_there: Sequence[str] = ()  # if that branch is gone, what held before it

    @property
    def is_gone(self) -> bool:
        return any(not change.new_name for change in self.changes)

    def changes_in_words(self) -> list[str]:
        return [
            f"`{each.name}` is {f'now `{each.new_name}`' if each.new_name else f'gone since {each.commit_id[:7]}'}"
            for each in self.changes
        ]

    def line(self, most_bytes: int = 2**20, *, is_brief: bool = False) -> str:
        """A rule comes with the user's own words, for the reader to judge. In code, the order of lines tells enough."""
        row, facts = self.row, self.changes_in_words()
        if row.cue:
            facts.append(f"when `{row.cue}`")
        if row.shows_from:
            facts.append(f"for {day(row.shows_from)}")
        if self.other_branch:
            facts.append(f"on branch {self.other_branch}")
        facts += [
            f'which is gone with no merge on record; before it: "{clip(old, 200)}"' for old in self.replaced_there
        ]
        if row.users_words and (row.is_rule or row.pinned) and row.users_words != row.essence:
            facts.append(f'user: "{row.users_words}"')
        short = row.capsule_id[:8]
        facts += [short] if is_brief and row.branch else [day(row.dated), f"memory {short}"]
        before, after = (
            (f"earlier than {self.latest.row.capsule_id[:8]} [{', '.join(facts)}]: ", "")
            if self.latest
            else ("", f" [{', '.join(facts)}]")
        )
        room = max(most_bytes - size(f"- {before}\\…{after}\n"), _LEAST_OF_AN_ESSENCE)
        return bullet(before + clip(row.essence, len(row.essence.encode()[:room].decode(errors="ignore"))) + after)


def told(context: Context, rows: Sequence[MemoryRow]) -> list[Told]:
    """Those that may be volunteered, in the same order. One from another branch speaks for no family."""
    db, now, top = context.db, context.db.now(), checkout_of(context.paths.project) if rows else None
    here, rows = top and branch_of(top), [row for row in rows if row.may_be_volunteered(now)]
    kin = memories.later_in(db, context.agent, {row.family for row in rows if row.family})
    by_age = sorted((*kin, *rows), key=lambda row: (row.dated, row.id))
    known = {row.id: row for row in by_age if row.may_be_volunteered(now)}
    changes = code_changes.of(db, known, here or "") if known else []
    alone = {
        row.id: Told(
            row,
            changes=[each for each in changes if each.memory_id == row.id],
            other_branch=None if row.is_merged or row.branch in (here, *MAIN_BRANCHES) else row.branch,
        )
        for row in known.values()
    }
    abandoned = {
        row.capsule_id: row for row, _, _, name, _ in alone.values() if top and name and not has_branch(top, name)
    }
    for old in memories.replaced_by(db, abandoned) if abandoned else ():
        if (new := abandoned[old.replaced_by or ""]).branch != old.branch and old.author != DISTILLER:
            alone[new.id] = alone[new.id]._replace(replaced_there=[old.essence])
    latest = {each.row.family: each for each in alone.values() if each.row.family and not each.other_branch}
    speakers = ((alone[row.id], latest.get(row.family or "")) for row in rows)
    return [
        each._replace(latest=speaker) if speaker and speaker.row.id != each.row.id and not each.other_branch else each
        for each, speaker in speakers
    ]


def in_families(chosen: Sequence[Told]) -> list[Told]:
    """Each family together, from its latest on."""
    families: dict[str, dict[str, Told]] = {}
    for each in chosen:
        first = each.latest or each
        families.setdefault(first.row.capsule_id, {first.row.capsule_id: first})[each.row.capsule_id] = each
    return [each for family in families.values() for each in family.values()]


def reminder(context: Context, reader: Reader | None, title: str, due: Sequence[Told], *, is_brief: bool) -> Reminder:
    """`due` has the best first."""
    had = in_context.of(context.db, reader) if reader and due else {}
    fresh = [
        each for place, each in enumerate(due) if each.row.capsule_id not in had and not _repeats(each, due[:place])
    ]
    chosen = [each for each in in_families(fresh) if each.row.capsule_id not in had][:MOST_AT_ONCE]
    met = [each.row.capsule_id for each in due if (each.row.used_at or 0) < had.get(each.row.capsule_id, 0)]
    return Reminder(as_text(title, chosen, is_brief=is_brief), [each.row.capsule_id for each in chosen], met)


def _repeats(each: Told, better: Sequence[Told]) -> bool:
    """A member of its family that is less like it may be about something else, and so hides nothing."""
    if not (kin := [other.row.essence for other in better if each.row.family and other.row.family == each.row.family]):
        return False
    from capsulekit.memory.evidence import kinship  # it loads the stemmer

    return any(kinship(each.row.essence, other) >= _A_REPEAT for other in kin)


def as_text(title: str, chosen: Sequence[Told], *, is_brief: bool = False) -> str:
    """The short ones are given whole, and the long ones share what is left."""
    room, lines = BYTES_AT_ONCE - size(title) - 1, [""] * len(chosen)
    for done, place in enumerate(sorted(range(len(chosen)), key=lambda place: size(chosen[place].line()))):
        lines[place] = chosen[place].line(room // (len(chosen) - done), is_brief=is_brief)
        room -= size(lines[place]) + 1
    return "".join(f"{line}\n" for line in (title, *lines)) if chosen else ""


def record(context: Context, reader: Reader, moment: str, given: Reminder, why: str) -> str:
    """Returns its text. `why` is the prompt or the call at which it was due."""
    if given.memories or given.met:
        with context.db.writing():
            in_context.add(context.db, reader, moment, given.memories)
            if given.text:
                why, ids = one_line(why[:2000], 200), "" if moment == in_context.ACCOUNT else " ".join(given.memories)
                row = wakes.WakeRow(0, context.db.now(), given.text, "[]", reader.session, moment, why, ids)
                wakes.add(context.db, reader.agent, row)
            for each in context.and_everywhere():
                memories.mark_used(each.db, given.memories, is_hinted=True)
                memories.mark_used(each.db, given.met)
    return given.text
