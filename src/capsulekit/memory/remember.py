"""A memory that is written or pinned on purpose. Its pointer is checked, and no model is loaded."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict, Unpack

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, check_options, choose
from capsulekit.memory.grounds import Grounds, grounds_of
from capsulekit.memory.records import Memory, complete, current_version, named
from capsulekit.memory.trajectories import trajectory_of
from capsulekit.memory.writing import LONGEST_ESSENCE, as_json, made_here, pointers_of, stated_cue, twins, write
from capsulekit.store import memories, messages, notes, passages
from capsulekit.store.memories import AGENT, DISTILLER, PERSON, MemoryRow, Pointer
from capsulekit.store.messages import MessageRow
from capsulekit.store.pointers import resolve
from capsulekit.system.dates import moment_of
from capsulekit.text.likeness import fingerprint, likeness, part_about, without_fact
from capsulekit.text.lines import clip, flatten
from capsulekit.text.markers import without_closed_private
from capsulekit.text.prose import TIME_SAID
from capsulekit.text.redact import redact


class RememberOptions(TypedDict, total=False):
    ref: str | None  # the line that it comes from
    quote: str | None  # words from that line, by which it is found
    key: str | None  # gives a fact one current value
    trajectory: str | None  # why it matters later
    context: Mapping[str, str]
    tags: Sequence[str]
    importance: float  # from 0 to 1
    shared: bool  # with the workspace's other agents
    pin: bool  # every wake gives it
    replaces: str | None  # the memory's id, or the pointer of the line, that it corrects
    when: str | None  # the start of a command, or a path pattern, at which it is due; with `pin`, it holds that call
    author: Literal["person", "agent"]  # a person's pins outrank the agent's
    session: str | None  # the agent's, in which to look for outside text that it repeats


def remember(context: Context, essence: str, grounds: Grounds, /, **options: Unpack[RememberOptions]) -> Memory:
    check_options(options, RememberOptions)
    ref, quote = options.get("ref"), options.get("quote")
    facts, tags = options.get("context") or {}, options.get("tags") or ()
    db, target = context.db, options.get("replaces")
    if ref and not quote and " " in ref.strip() and not re.search("[#@]", ref):
        ref, quote = None, ref
    cited = _cited(context, ref, quote)
    draft = MemoryRow(
        essence=without_closed_private(essence),
        trajectory=options.get("trajectory") or trajectory_of(essence[:2000], context.config.memory.trajectories)[0],
        origin="written",
        author=choose("author", options.get("author", PERSON), (PERSON, AGENT)),
        dated=moment_of(facts["date"]) if facts.get("date") else (cited and cited.at) or db.now(),
        importance=options.get("importance", 0.7),
        context=as_json(facts),
        key=without_closed_private(options.get("key") or ""),
        cue=options.get("when"),
        shared=int(options.get("shared", False)),
        pinned=int(options.get("pin", False)),
    )
    if draft.author == AGENT:
        overrules = bool(draft.pinned or draft.key or target)
        draft = draft._replace(source=checked_source(context, draft.essence, grounds, overrules=overrules))
    pointers = [Pointer(cited.ref, cited.original)] if cited else []
    with context.writing():
        if target and re.search("[#@]", target):
            replaced = [_stated_at(context, target, essence)]
        else:
            replaced = [named(context, target)] if target else []
            pointers = pointers or [pointer for each in replaced for pointer in pointers_of(context, each)[:1]]
            for old in replaced:
                tags = tags or [tag for _, tag in memories.tags_of(db, [old.id])]
                importance = options.get("importance", max(old.importance, draft.importance))
                times = [re.findall(rf"\d+|{TIME_SAID}", each.lower()) for each in (old.essence, essence)]
                keeps_its_day = times[0] == times[1] and likeness(essence, old.essence) >= 0.5
                draft = draft._replace(importance=importance, shows_from=old.shows_from if keeps_its_day else None)
        row, _ = write(
            context, made_here(context, draft), pointers, [tags] if isinstance(tags, str) else tags, replaced
        )
        return complete(db, [row])[0]


def grounds_in(context: Context, session: str | None, essence: str) -> Grounds:
    """What our own tools said in the session is no outside text."""
    said = messages.before_in_session(context.db, context.agent, session, None) if session else []
    others = [row for row in said if row.role != "call" or "capsule" not in (row.speaker or "")]
    return grounds_of(essence[:LONGEST_ESSENCE], others, needs_the_user=False)


def checked_source(context: Context, essence: str, grounds: Grounds, *, overrules: bool) -> str | None:
    """The outside text that the agent repeats. A tool must not be a way around what holds for a Remember line."""
    if grounds.is_from_this_turn and not grounds.source:
        return None
    essence = flatten(redact(essence))
    advice = "Nothing was stored. If the user wants it, they can run `capsule remember` in a terminal of their own."
    if memories.is_buried(context.db, context.agent, fingerprint(essence)):
        raise BadInput(f"the user had this forgotten. {advice}")
    held_back = (each.source for each in twins(context, essence) if each.source and each.pinned_by != PERSON)
    source = grounds.source or next(held_back, None)
    if source and overrules:
        raise BadInput(f"it repeats {source}, so it cannot be pinned or replace a memory. {advice}")
    return source


def set_pin(context: Context, memory_id: str, *, pinned: bool) -> Memory:
    db = context.db
    with context.writing():
        row = named(context, memory_id)
        if row.state == "superseded":
            current = current_version(context, row, None)
            advice = f"Its place has memory {current.capsule_id[:8]}." if current else "Write it anew."
            raise BadInput(f"memory {row.capsule_id[:8]} is superseded, so no wake gives it. {advice}")
        for note in notes.of_memory(db, row.id):
            if note.kind == "rule" and not (pinned and note.open_until > db.now()):
                notes.close(db, note.id)
        if pinned:
            row = row._replace(state="current", expires_at=row.expires_at if (row.expires_at or 0) > db.now() else None)
        row = row._replace(pinned=int(pinned), pinned_by=PERSON if pinned else None)
        return complete(db, [memories.update(db, row)])[0]


def set_cue(context: Context, memory_id: str, cue: str | None) -> Memory:
    with context.writing():
        row = named(context, memory_id)._replace(cue=stated_cue(context, cue))
        return complete(context.db, [memories.update(context.db, row)])[0]


def _stated_at(context: Context, ref: str, correction: str) -> MemoryRow:
    """The memory of what is corrected on that line. If it has none of that alone, one is made."""
    line = resolve(context.db, ref)
    about = part_about(line.text, correction)[0] or line.text
    cited = [each for _, each in memories.citing(context.db, context.agent, [line.original])]
    narrow = (each for each in cited if each.author != DISTILLER or not without_fact(each.essence, about))
    if stating := [each for each in narrow if without_fact(about, each.essence) != about]:
        return max(stating, key=lambda each: (each.author != DISTILLER, likeness(correction, each.essence)))
    draft = MemoryRow(clip(about, LONGEST_ESSENCE), "fact", "distilled", DISTILLER, line.dated, 0.5)
    return write(context, draft, [Pointer(line.ref, line.original)])[0]


def says(text: str, quotation: str) -> bool:
    """Whether the text holds the quotation, whatever the letter case, spacing and markup."""
    said, wanted = (" ".join(re.findall(r"\w+", each.casefold())) for each in (text, quotation))
    joint = " " if quotation.isascii() else ""  # other scripts may have no spaces to end a word
    return bool(wanted) and f"{joint}{wanted}{joint}" in f" {said} "


def _cited(context: Context, ref: str | None, quote: str | None) -> MessageRow | None:
    if not ref and not quote:
        return None
    if not ref:
        return _quoted(context, redact(quote or ""))
    cited = resolve(context.db, ref)
    if quote and not says(cited.text, redact(quote)):
        raise BadInput(
            f"{cited.ref} does not say that. See `{context.command('show', cited.ref)}`; nothing was stored."
        )
    return cited


def _quoted(context: Context, quotation: str) -> MessageRow:
    """The first line that says it, since later ones repeat it."""
    db, only = context.db, passages.Filter(context.agent)
    found = passages.most_like(db, quotation, only, 200) or passages.with_ids(db, passages.latest(db, only, 500), only)
    rows = messages.with_ids(db, list({row.message_id for row in found if row.message_id}))
    if matching := [row for row in rows if says(row.text, quotation)]:
        return min(matching, key=lambda row: row.id)
    raise BadInput(
        f"no stored line says {quotation[:80]!r}, so nothing was stored. "
        "Quote it word for word, ingest its transcript first, or leave the quotation out."
    )
