"""A memory written on purpose. Its pointer is checked, and no model is loaded."""

import re
from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, check_options
from capsulekit.index.by_words import index_backlog
from capsulekit.memory.records import Memory, complete, named
from capsulekit.memory.storing import Draft
from capsulekit.memory.supersession import stated_on, store_in_place_of
from capsulekit.memory.trajectories import trajectory_of
from capsulekit.store import messages, passages
from capsulekit.store.memories import MemoryRow, Pointer
from capsulekit.store.messages import MessageRow
from capsulekit.store.pointers import resolve
from capsulekit.system.dates import moment_of
from capsulekit.text.redact import redact
from capsulekit.text.terms import terms_in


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


def remember(context: Context, essence: str, /, **options: Unpack[RememberOptions]) -> Memory:
    check_options(options, RememberOptions)
    ref, quote = options.get("ref"), options.get("quote")
    facts, tags = options.get("context") or {}, options.get("tags") or ()
    db = context.db
    if ref and not quote and " " in ref.strip() and not re.search("[#@]", ref):
        ref, quote = None, ref
    cited = _cited(context, ref, quote)
    draft = Draft(
        essence=essence,
        trajectory=options.get("trajectory") or trajectory_of(essence[:2000], context.config.memory.trajectories)[0],
        dated=moment_of(facts["date"]) if facts.get("date") else (cited and cited.at) or db.now(),
        importance=options.get("importance", 0.7),
        origin="written",
        context=facts,
        pointers=[Pointer(cited.ref, cited.original)] if cited else [],
        tags=[tags] if isinstance(tags, str) else tags,
        key=options.get("key"),
        shared=options.get("shared", False),
        pinned=options.get("pin", False),
    )
    target = options.get("replaces")
    if target and re.search("[#@]", target):
        index_backlog(context)
    with db.writing():
        replaced = [_replaced(context, target, essence)] if target else []
        return complete(db, [store_in_place_of(context, draft, replaced)[0]])[0]


def _replaced(context: Context, target: str, essence: str) -> MemoryRow:
    is_pointer = re.search("[#@]", target)
    return stated_on(context, resolve(context, target), essence) if is_pointer else named(context, target)


def says(text: str, quotation: str) -> bool:
    """Whether the text holds the quotation, whatever the letter case, spacing and markup."""
    wanted = re.findall(r"\w+", quotation.casefold())
    joint = " " if quotation.isascii() else ""  # other scripts may have no spaces to end a word
    return bool(wanted) and f"{joint}{' '.join(wanted)}{joint}" in " {} ".format(
        " ".join(re.findall(r"\w+", text.casefold()))
    )


def _cited(context: Context, ref: str | None, quote: str | None) -> MessageRow | None:
    if not ref and not quote:
        return None
    index_backlog(context)
    if not ref:
        return _quoted(context, redact(quote or ""))
    cited = resolve(context, ref)
    if quote and not says(cited.text, redact(quote)):
        raise BadInput(
            f"{cited.ref} does not say that. See `{context.command('show', cited.ref)}`; nothing was stored."
        )
    return cited


def _quoted(context: Context, quotation: str) -> MessageRow:
    """The first line that says it, since later ones repeat it."""
    db, only = context.db, passages.Filter(context.agent)
    terms = dict.fromkeys(terms_in(quotation)[:40], 1.0)
    found = passages.with_ids(
        db, db.best_by_words(terms, *only.sql(), 200) if terms else passages.latest(db, only, 500), only
    )
    rows = messages.with_ids(db, list({row.message_id for row in found if row.message_id}))
    if matching := [row for row in rows if says(row.text, quotation)]:
        return min(matching, key=lambda row: row.id)
    raise BadInput(
        f"no stored line says {quotation[:80]!r}, so nothing was stored. "
        "Quote it word for word, ingest its transcript first, or leave the quotation out."
    )
