"""The one way in which a memory is written or replaced. Call these inside `writing`."""

import json
import uuid
from collections.abc import Collection, Mapping, Sequence

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.memory.evidence import prepare
from capsulekit.memory.records import label
from capsulekit.readers import SPOKEN
from capsulekit.store import backlog, memories, messages, notes, passages
from capsulekit.store.memories import DISTILLER, PERSON, MemoryRow, Pointer
from capsulekit.store.messages import MessageRow
from capsulekit.system.worktrees import MAIN_BRANCHES, branch_of, checkout_of, commit_of
from capsulekit.text.likeness import ALIKE, fingerprint, is_same, likeness, restates, without_fact
from capsulekit.text.lines import flatten, one_line
from capsulekit.text.markers import without_closed_private
from capsulekit.text.prose import sentences
from capsulekit.text.redact import redact, redact_value

LONGEST_ESSENCE = 2000
_MOST_LABELS = 50
_LONGEST_CUE = 200
_MOST_ECHOES = 100


def write(
    context: Context,
    draft: MemoryRow,
    pointers: Sequence[Pointer] = (),
    tags: Sequence[str] = (),
    replaces: Sequence[MemoryRow] = (),
) -> tuple[MemoryRow, bool]:
    """Returns the memory, and whether it is new.

    It supersedes `replaces` and the earlier value of its key, and takes over their key, pin and note.
    Unchanged text makes no new version.
    """
    db, replaced = context.db, [memories.versions(context.db, context.agent, each.capsule_id)[-1] for each in replaces]
    draft = _checked(context, draft, tags)
    draft = draft._replace(
        key=one_line(draft.key or "", 200) or next((each.key for each in replaced if each.key), None),
        cue=draft.cue or next((each.cue for each in replaced if each.cue), None),
        family=next((each.family for each in replaced if each.family), None),
        shared=max(each.shared for each in (draft, *replaced)),
        is_rule=max(each.is_rule for each in (draft, *replaced)),
    )
    if draft.author != DISTILLER:
        memories.unbury(db, context.agent, draft.fingerprint)
    twin = _twin(context, draft, {each.id for each in replaced if each.essence != draft.essence})
    if twin:
        new = memories.update(db, _merged(twin, draft))
    else:
        new = memories.add(db, draft._replace(capsule_id=draft.capsule_id or str(uuid.uuid4())))
        passages.add(db, [passages.memory_passage(db, new, pointers)])
    memories.attach(db, new.id, pointers, filter(None, (label(one_line(tag, 100)) for tag in tags)))
    rivals = memories.rivals(db, new) if new.key and new.state == "current" and not twin else []
    for old in {each.id: each for each in (*replaced, *rivals) if each.id != new.id}.values():
        if old.pinned and old.state == "current" and not new.pinned:
            new = memories.update(db, new._replace(pinned=1, pinned_by=new.author))
        _supersede(context, old, new)
    return prepare(context, new), not twin


def twins(context: Context, essence: str) -> list[MemoryRow]:
    """The memories that say the same, in any state."""
    found = memories.with_fingerprint(context.db, context.agent, fingerprint(essence))
    return [each for each in found if is_same(each.essence, essence)]


def states(text: str, memory: MemoryRow) -> bool:
    """Whether a text of the memory's own turn says much the same, or holds the user's words behind it."""
    return any(without_fact(text, each) != text for each in (memory.essence, memory.users_words) if each)


def echoes(context: Context, memory: MemoryRow, share: float) -> list[MessageRow]:
    """The messages of any turn with a sentence that restates it."""
    db, only = context.db, passages.Filter(context.agent, steps=False)
    indexed = {each.message_id or 0 for each in passages.most_like(db, memory.essence, only, _MOST_ECHOES)}
    waiting = backlog.newest_talk(db, context.agent, 10 * _MOST_ECHOES, _MOST_ECHOES)
    rows = (row for row in messages.with_ids(db, [*indexed, *waiting]) if restates(row.text, memory.essence, 0))
    return [row for row in rows if any(restates(each, memory.essence, share) for each in sentences(row.text))]


def pointers_of(context: Context, row: MemoryRow) -> list[Pointer]:
    return [pointer for _, pointer in memories.pointers_of(context.db, [row.id])]


def made_here(context: Context, draft: MemoryRow) -> MemoryRow:
    """With the branch and the commit that are checked out."""
    top = checkout_of(context.paths.project)
    if top is None:
        return draft
    return draft._replace(branch=one_line(branch_of(top) or "", 200) or None, commit_id=commit_of(top))


def stated_cue(context: Context, written: str | None) -> str | None:
    cue = (
        flatten(redact(without_closed_private(written or ""))).strip("`'\" ").removeprefix(f"{context.paths.project}/")
    )
    if cue and (len(cue) > _LONGEST_CUE or "{" in cue or not any(map(str.isalnum, cue))):
        raise BadInput(
            f"a cue is the start of a command or a path pattern, of at most {_LONGEST_CUE} characters, "
            "with no braces, such as 'git commit' or 'db/*.sql, db/*.py'. Give one like that."
        )
    return cue or None


def as_json(facts: Mapping[str, object]) -> str:
    """A memory's `context`, from outside text."""
    if len(facts) > _MOST_LABELS:
        raise BadInput(f"a memory may have {_MOST_LABELS} context entries. Leave some out.")
    safe = {one_line(str(name), 100): one_line(redact_value(name, str(value)), 500) for name, value in facts.items()}
    return json.dumps({name: value for name, value in safe.items() if name != "date"}, ensure_ascii=False)


def reword(context: Context, row: MemoryRow, essence: str) -> None:
    db, pointers = context.db, pointers_of(context, row)
    row = memories.update(db, row._replace(essence=essence, fingerprint=fingerprint(essence)))
    passages.remove(db, "memory_id = ?", row.id)
    passages.add(db, [passages.memory_passage(db, row, pointers)])
    prepare(context, row)


def _checked(context: Context, draft: MemoryRow, tags: Sequence[str]) -> MemoryRow:
    if len(draft.essence) > LONGEST_ESSENCE and draft.origin != "noted":  # a note has a limit of its own
        raise BadInput(f"a memory may have {LONGEST_ESSENCE:,} characters. Give its essence, and point to the rest.")
    if not (essence := flatten(redact(draft.essence))):
        raise BadInput('the memory is empty. Say what to keep: capsule remember "ESSENCE"')
    if not 0 <= draft.importance <= 1:
        raise BadInput("importance runs from 0 to 1.")
    if len(tags) > _MOST_LABELS or len(draft.key or "") > 200:
        raise BadInput(f"a memory may have {_MOST_LABELS} tags, and a key of 200 characters.")
    return draft._replace(
        essence=essence,
        cue=stated_cue(context, draft.cue),
        trajectory=one_line(draft.trajectory, 300),
        importance=round(draft.importance, 2),
        pinned_by=draft.author if draft.pinned else None,
        agent=context.agent,
        written_at=context.db.now(),
        fingerprint=fingerprint(essence),
    )


def _twin(context: Context, draft: MemoryRow, replaced: Collection[int]) -> MemoryRow | None:
    """The memory that says the same. A key's value is exact, down to its letter case."""
    for each in () if draft.capsule_id else twins(context, draft.essence):
        is_living = each.state != "superseded" and each.id not in replaced
        is_same_value = not draft.key or (each.key, each.essence) == (draft.key, draft.essence)
        if is_living and is_same_value and (each.shared, each.shows_from) == (draft.shared, draft.shows_from):
            return each
    return None


def _merged(old: MemoryRow, new: MemoryRow) -> MemoryRow:
    """Said again, it is current again, and as recent as its latest telling. The more deliberate telling counts."""
    fuller, other = (new, old) if _deliberateness(new) > _deliberateness(old) else (old, new)
    is_timeless = old.state == "current" and not old.expires_at and old.pinned
    return old._replace(
        trajectory=fuller.trajectory,
        origin=fuller.origin,
        author=fuller.author,
        source=fuller.source,
        branch=old.branch if old.branch in MAIN_BRANCHES else new.branch or old.branch,
        commit_id=fuller.commit_id,
        cue=new.cue or old.cue,
        repeats=old.repeats + (new.author != DISTILLER),
        users_words=fuller.users_words or (None if fuller.author == PERSON else other.users_words),
        importance=max(old.importance, new.importance),
        context=json.dumps(json.loads(new.context) | json.loads(old.context), ensure_ascii=False),
        dated=old.dated if old.key else max(old.dated, new.dated),
        written_at=new.written_at,
        expires_at=None if is_timeless and old.origin != "noted" else new.expires_at,
        state="current",
        is_rule=max(old.is_rule, new.is_rule),
        pinned=max(old.pinned, new.pinned),
        pinned_by=PERSON if PERSON in (old.pinned_by, new.pinned_by) else old.pinned_by or new.pinned_by,
    )


def _deliberateness(row: MemoryRow) -> tuple[bool, ...]:
    """A distiller must not launder what the agent took from outside text."""
    return row.author != DISTILLER, row.source is None, row.origin != "said", row.author == PERSON


def _supersede(context: Context, old: MemoryRow, new: MemoryRow) -> None:
    """It goes whole, with what was distilled of it. It now cites each line that states it."""
    db = context.db
    for note in notes.of_memory(db, old.id):
        if note.kind in notes.LASTING and note.open_until:
            notes.link(db, note._replace(why=None), new.id)
        else:
            notes.close(db, note.id)

    def is_outdated(text: str) -> bool:
        return states(text, old) and likeness(new.essence, text) < max(ALIKE, likeness(old.essence, text))

    cited = messages.with_ids(db, [pointer.message_id or 0 for pointer in pointers_of(context, old)])
    lines = [each for line in cited for each in messages.of_turn(db, line) if each.role in SPOKEN]
    repeats = [each for each in echoes(context, old, ALIKE) if each.dated <= new.dated]
    stating = [each for each in (*lines, *repeats) if is_outdated(each.text) and new.essence not in each.text]
    memories.attach(db, old.id, [Pointer(each.ref, each.original) for each in stating], ())
    beside = [each for _, each in memories.citing(db, context.agent, [each.original for each in lines])]
    distilled = [
        each
        for each in (*beside, *twins(context, f"User: {old.essence}"))
        if each.author == DISTILLER and each.state != "superseded" and each.id != new.id and is_outdated(each.essence)
    ]
    for each in (old, *distilled):
        memories.update(db, each._replace(state="superseded", replaced_by=new.capsule_id))
