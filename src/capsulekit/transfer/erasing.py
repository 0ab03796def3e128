"""`forget` and `redact`: erasing a memory, a turn, a transcript or a secret from every copy that we made."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.config.paths import AUDIENCES
from capsulekit.errors import BadInput, CapsuleError, LedgerIncomplete
from capsulekit.index.by_words import index_backlog
from capsulekit.ingest.read_so_far import ReadSoFar
from capsulekit.ledger.calls import Call
from capsulekit.ledger.gaps import Cause, explained, gap_in
from capsulekit.ledger.guarded_calls import call_of
from capsulekit.memory.records import Memory, complete, holder_of, with_id
from capsulekit.memory.sharing import clean_shared, unshare
from capsulekit.memory.writing import echoes
from capsulekit.sessions.from_transcript import refresh
from capsulekit.sessions.summary import with_short_ids
from capsulekit.store import actions, digests, erasure, memories, messages, passages, sessions, tables, transcripts
from capsulekit.store.memories import DISTILLER, PERSON, MemoryRow
from capsulekit.store.messages import MessageRow
from capsulekit.store.pointers import resolve
from capsulekit.store.settings import GIVEN_TO
from capsulekit.store.transcripts import TranscriptRow
from capsulekit.text.likeness import ALIKE, likeness, restates
from capsulekit.text.lines import flatten
from capsulekit.text.prose import sentences
from capsulekit.text.redact import MASK, redact
from capsulekit.transfer.copies import Clean, clean_tables, clear_derived, readers_of, stores_of

_SHORTEST_SECRET = 4
_WITHHELD = "[forgotten]"


@dataclass(frozen=True)
class Forgotten:
    memories: list[Memory]  # those that were named
    transcripts: list[str]
    messages: int
    distilled: int  # memories that went with it
    warnings: list[str] = field(default_factory=list)  # places that may still hold it


@dataclass(frozen=True)
class Redacted:
    changed: dict[str, int]  # how many records, by kind
    warnings: list[str]


class _Erased(NamedTuple):
    texts: list[str]
    memories: Sequence[Memory] = ()
    transcripts: Sequence[str] = ()
    messages: int = 0
    distilled: int = 0


def forget(context: Context, targets: Sequence[str]) -> Forgotten:
    """Several at once cost one cleaning of the copies."""
    everywhere = [each for each in targets if holder_of(context, each) is not context]
    own, warnings = [each for each in targets if each not in everywhere], []
    erased = _erase_with_copies(context, own) if own else []
    if everywhere:
        holder = holder_of(context, everywhere[0])
        erased += _erase_with_copies(holder, everywhere)
        warnings = _in_each_reader(holder, lambda reader: clear_derived(reader, partial(_without_lines, erased)))
    named = [memory for each in erased for memory in each.memories]
    return Forgotten(
        named,
        [name for each in erased for name in each.transcripts],
        sum(each.messages for each in erased),
        sum(each.distilled for each in erased),
        [*warnings, *unshare(context, named)],
    )


def _erase_with_copies(context: Context, targets: Sequence[str]) -> list[_Erased]:
    _require_no_loss(context)
    index_backlog(context)  # so that each line that repeats a memory is found
    with context.db.writing():
        known = [each for each in targets if with_id(context, each)]  # one of them may go with an earlier one
        erased = {each: _erase(context, each) for each in dict.fromkeys(targets)}
        if unknown := [each for each in targets if erased[each] is None and each not in known]:
            raise BadInput(
                f"{unknown[0][:100]!r} names no memory, turn or transcript of {context.agent}, so nothing was erased. "
                "Give a memory's id, a pointer, or the part of a pointer before the #. For a chat with a group or a "
                f"guest, give its folder in {context.paths.state / AUDIENCES} as --home."
            )
    gone = {each.memories[0].capsule_id if each.memories else target: each for target, each in erased.items() if each}
    for store in stores_of(context):
        with store.db.writing():
            for target in () if store is context else gone:
                _erase(store, target)
        clear_derived(store, partial(_without_lines, gone.values()))
    return list(gone.values())


def _without_lines(erased: Collection[_Erased], text: str) -> str:
    texts = [text for each in erased for text in each.texts]
    return "".join(line for line in text.splitlines(True) if not any(_states(line, each) for each in texts))


def erase_secret(context: Context, secret: str | None) -> Redacted:
    """With no `secret`, all that today's rules take for one. It covers every agent."""
    clean, changed = _cleaner(secret), Counter[str]()

    def mask(workspace: Context) -> None:
        _require_no_loss(workspace)
        for store in stores_of(workspace):
            changed.update(clean_tables(store, clean))
            digests.start_all_over(store.db)  # they are made again from the messages
            clear_derived(store, clean)

    mask(context)
    in_this_project, everywhere = changed.total(), context.everywhere()
    if everywhere:
        mask(everywhere)
    warnings = _in_each_reader(everywhere, mask) if everywhere and changed.total() > in_this_project else []
    return Redacted(dict(changed), [*warnings, *clean_shared(context, clean)])


def _require_no_loss(context: Context) -> None:
    if (gap := gap_in(context)) and gap.cause is Cause.VANISHED:
        raise LedgerIncomplete(f"nothing was changed, since the copies would keep it. {explained(context, gap)}")


def _in_each_reader(everywhere: Context, step: Callable[[Context], None]) -> list[str]:
    gone = (home for home in GIVEN_TO.get(everywhere.db) if not Path(home).exists())
    warnings = [
        f"{home} was given it. If that has moved, run `capsule redact` there to clear its copies." for home in gone
    ]
    for opener in readers_of(everywhere):
        try:
            step(opener.last_valid_context())
        except (CapsuleError, OSError) as error:
            warnings.append(f"{opener.paths.project} may still hold it, since {error}")
    return warnings


def _cleaner(secret: str | None) -> Clean:
    if secret is None:
        return redact
    if len(secret.strip()) < _SHORTEST_SECRET or secret.strip().upper() in MASK:
        raise BadInput(f"give the whole secret, of {_SHORTEST_SECRET} characters or more. Nothing was changed.")
    pattern = re.compile(r"\s+".join(map(re.escape, secret.split())), re.IGNORECASE)
    return lambda text: pattern.sub(MASK, text)


def _erase(context: Context, target: str) -> _Erased | None:
    """None if the store has no such thing."""
    name, is_a_pointer, _ = target.strip().rpartition("#")
    name = name if is_a_pointer else target
    transcript = transcripts.named(context.db, name) or _by_its_short_id(context, name)
    if transcript and transcript.agent == context.agent:
        return (
            _erase_turn(context, resolve(context.db, target))
            if is_a_pointer
            else _erase_transcript(context, transcript)
        )
    memory = with_id(context, target)
    return memory and _erase_memory(context, memory)


def _by_its_short_id(context: Context, name: str) -> TranscriptRow | None:
    """As a handoff prints it."""
    return next((row for row in transcripts.starting_with(context.db, name) if with_short_ids(row.name) == name), None)


def _erase_memory(context: Context, row: MemoryRow) -> _Erased:
    """Its lines stay in the transcript, but the sentences that state it are no longer quoted or distilled."""
    db, shown = context.db, complete(context.db, [row])
    twins = [each for each in _like(context, row.essence) if each.author == DISTILLER and each.id != row.id]
    cited = [pointer.message_id or 0 for _, pointer in memories.pointers_of(db, [row.id, *(each.id for each in twins)])]
    said = {each.original: each for line in messages.with_ids(db, cited) for each in messages.of_turn(db, line)}
    changed = []
    for message in ({each.original: each for each in echoes(context, row, ALIKE / 2)} | said).values():
        text, without = message.to_volunteer().text, _without if message.original in said else _without_echoes
        if message.role not in ("call", "result") and (quotable := without(text, row)) != text:
            tables.update(db, "messages", {"quotable": quotable}, {"id": message.original})
            changed.append(message.original)
    beside = (each for _, each in memories.citing(db, row.agent, changed) if each.author == DISTILLER)
    gone = {
        row.id,
        *(each.id for each in (*twins, *beside) if not each.pinned and _without(each.essence, row) != each.essence),
    }
    erasure.memories(db, sorted(gone))
    for other in memories.with_users_words(db, row.agent):
        if other.users_words != other.essence and restates(other.users_words or "", row.essence, ALIKE / 3):
            memories.update(db, other._replace(users_words=_WITHHELD))
    memories.bury(db, row.agent, row.fingerprint)
    _hand_off_anew(context, erasure.sessions_with(db, changed))
    return _Erased([row.essence], shown, distilled=len(gone) - 1)


def _like(context: Context, essence: str) -> list[MemoryRow]:
    found = passages.most_like(context.db, essence, passages.Filter(context.agent, memories_only=True), 100)
    rows = memories.with_ids(context.db, [each.memory_id or 0 for each in found])
    return [each for each in rows if likeness(essence, each.essence) >= ALIKE]


def _without(text: str, memory: MemoryRow) -> str:
    """Within its own turn, a sentence that shares a few of its words is taken to be about it."""
    words = memory.users_words or ""
    in_other_words = words if likeness(memory.essence, words) < ALIKE / 2 else ""  # as in another language
    for sentence in (sentence for line in text.splitlines() for sentence in sentences(line)):
        is_whole_in_them = len(sentence.strip()) > 3 and flatten(sentence) in in_other_words
        is_its_ground = is_whole_in_them or _is_quoted_from(sentence, in_other_words)
        if is_its_ground or _states(sentence, memory.essence) or likeness(memory.essence, sentence) >= ALIKE / 2:
            text = text.replace(sentence, _WITHHELD)
    return text


def _without_echoes(text: str, memory: MemoryRow) -> str:
    for sentence in sentences(text):
        if restates(sentence, memory.essence, ALIKE / 2):
            text = text.replace(sentence, _WITHHELD)
    return text


def _is_quoted_from(text: str, quotation: str) -> bool:
    """The quotation may have gaps."""
    return bool(quotation) and all(part.strip() in flatten(text) for part in quotation.split("…"))


def _states(line: str, text: str) -> bool:
    return max(likeness(line, text), likeness(text, line)) >= ALIKE


def _erase_turn(context: Context, line: MessageRow) -> _Erased:
    db, turn = context.db, messages.of_turn(context.db, line)
    derived = messages.derived_from_turn(db, turn)
    rows = [*turn, *(each for each in derived if each.role != "summary" or likeness(turn[0].text, each.text) >= ALIKE)]
    ids = sorted({each for row in rows for each in (row.id, row.original)})
    is_about_it = likeness(line.title or "", " ".join(row.text for row in turn)) >= ALIKE / 2
    if is_about_it or messages.first_requests(db, line.transcript_id, 1)[:1] == turn[:1]:
        transcripts.set_title(db, line.transcript_id, "")
    _drop_results(context, lambda call: call.id in {row.call_id for row in rows})
    holders, distilled = erasure.sessions_with(db, ids), erasure.messages(db, ids)
    _drop_users_words(context, [row.text for row in turn if row.role == "user"])
    _hand_off_anew(context, holders)
    return _Erased(
        [row.text[:2000] for row in turn if row.role in ("user", "assistant")], messages=len(rows), distilled=distilled
    )


def _drop_users_words(context: Context, typed: Sequence[str]) -> None:
    """Without the words that it rests on, a rule of a later turn cannot stand as the user's."""
    for row in memories.with_users_words(context.db, context.agent):
        if any(_is_quoted_from(text, row.users_words or "") for text in typed):
            is_kept = row.pinned_by == PERSON
            memories.update(
                context.db, row._replace(users_words=None, pinned=int(is_kept), pinned_by=PERSON if is_kept else None)
            )


def _drop_results(context: Context, is_erased: Callable[[Call], bool]) -> None:
    """The ledger has the output of a guarded call. Its key stays, or the action could run again."""
    for row in actions.of_calls(context.db):
        if (call := call_of(row)) and is_erased(call):
            for table in ("actions", "action_events"):
                tables.update(context.db, table, {"detail": _WITHHELD}, {"key": row.key})


def _erase_transcript(context: Context, row: TranscriptRow) -> _Erased:
    """A session goes with its sub-agents and rewind files, and a file with its other versions."""
    db = context.db
    session = transcripts.of_session(db, row.agent, row.session) if row.name == row.session else []
    versions = [each for each in transcripts.with_stem(db, row.agent, row.stem) if each.path == row.path]
    files = sorted({*session, *versions})
    ids = [each for file in files for each in messages.ids_of(db, file.id)]
    typed = [each.text for file in files for each in messages.first_requests(db, file.id, 500)]
    holders, distilled = erasure.sessions_with(db, ids), erasure.messages(db, ids)
    for file in files:
        erasure.transcript(db, file.id)
        transcripts.mark_forgotten(
            db, file.id, file.progress and ReadSoFar.decoded(file.progress).without_text().encoded()
        )
    _drop_users_words(context, typed)
    _drop_results(context, lambda call: call.transcript in {file.path for file in files if file.path})
    _hand_off_anew(context, holders | {(row.agent, row.session)})
    return _Erased(
        [text[:2000] for text in typed],
        transcripts=[file.name for file in files],
        messages=len(ids),
        distilled=distilled,
    )


def _hand_off_anew(context: Context, holders: Collection[tuple[str, str]]) -> None:
    """The handoffs of these sessions have the erased words, as do those of the sessions that continued them."""
    db = context.db
    threads = {(agent, sessions.find(db, agent, session).thread) for agent, session in holders}
    rows = [row for agent, thread in threads for row in sessions.of_thread(db, agent, thread)]
    for agent, session in {*holders, *((row.agent, row.session) for row in rows)}:
        digests.remove(db, agent, session)
    for row in rows:
        if all(file.forgotten for file in transcripts.of_session(db, row.agent, row.session)):
            sessions.remove(db, row.agent, row.session)
        elif row.handed_off_at:
            refresh(context._replace(agent=row.agent), row.session)
            sessions.save(db, row)  # it is no more recent than it was
