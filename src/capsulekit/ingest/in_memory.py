"""Stores the messages that a program holds in memory, as a transcript that has no file."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from hashlib import sha256
from itertools import takewhile
from typing import Any

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, BrokenRecord
from capsulekit.ingest.writer import Tally, Writer, prepared
from capsulekit.readers import MISSHAPEN, Message, Origin, Record
from capsulekit.readers.plain_json import PlainJsonReader
from capsulekit.store import messages, transcripts
from capsulekit.text.lines import one_line
from capsulekit.text.remember_line import remember_lines_in, without_remember_lines

MOST_MESSAGES = 100_000
_LATE_BY = 100  # messages that may have been added before a call is tried again


def add(context: Context, session: str, given: Iterable[object]) -> tuple[str | None, str]:
    """Those that repeat the session's history are not stored again.

    Returns the pointer of the last one, and the agent's reply as it was given.
    """
    if one_line(session, 200) != session:
        raise BadInput(
            "a conversation's id is one plain line of at most 200 characters, with no secret. Give such a one."
        )
    db, read = context.db, _lines(given)
    replies = [each.text for each in read[-1] if each.role == "assistant"] if read else []
    made_ready = partial(prepared, outside_calls=set())
    lines = [[each for each in map(made_ready, line) if isinstance(each, Message)] for line in read]
    with db.writing():
        own = next((row for row in transcripts.of_session(db, context.agent, session) if not row.path), None)
        if own and own.forgotten:
            raise BadInput(f"the conversation {session!r} was erased with `forget`. Go on under another id.")
        stored, uids = messages.last_uids(db, own.id, 2 * len(lines) + _LATE_BY) if own else {}, list(map(_uid, lines))
        last, prompts = max(stored, default=0), [place for place, line in enumerate(lines) if line[0].role == "user"]
        if new := list(enumerate(_new_among(uids, stored.values(), prompts), last + 1)):
            writer = Writer(context, Tally(context), Origin(session, session), None, own)
            own, now = own or writer.open(""), db.now()
            writer.write(
                [each._replace(line=n, uid=uids[at], at=each.at or now) for n, at in new for each in lines[at]]
            )
    return f"{own.name}#line_{last + len(new)}" if own else None, "".join(replies)


def _lines(given: Iterable[object]) -> list[list[Message]]:
    """For each message that says something: its text, and its tool calls or results."""
    reader, lines = PlainJsonReader(), []
    for number, record in enumerate(given if isinstance(given, Iterable) else [given], 1):
        if number > MOST_MESSAGES:
            raise BadInput(f"one call may add {MOST_MESSAGES:,} messages, so none was added. Add them in parts.")
        try:
            entries = list(reader.read(number, _as_a_chat_message(record)))
        except (BrokenRecord, *MISSHAPEN) as error:
            cause = error if isinstance(error, BrokenRecord) else "give a list of dicts with 'role' and 'content'"
            raise BadInput(f"nothing was added, since message {number} cannot be read: {cause}.") from None
        lines.append([each for each in entries if isinstance(each, Message) and (each.text or each.call_id)])
    return [line for line in lines if line]


def _as_a_chat_message(given: object) -> Record:
    """It may be an object of the APIs' own libraries, or an item of OpenAI's Responses API."""
    record = _plain(given)
    kind, call_id = str(record.get("type")), record.get("call_id")
    if kind in ("function_call", "custom_tool_call"):
        called = {"name": record["name"], "arguments": record.get("arguments") or record.get("input")}
        return {"role": "assistant", "tool_calls": [{"id": call_id, "function": called}]}
    if kind in ("function_call_output", "custom_tool_call_output"):
        return {"role": "tool", "tool_call_id": call_id, "content": record["output"]}
    is_bookkeeping = "role" not in record and kind.endswith(("reasoning", "compaction", "_call", "_output"))
    return {"role": "system", "content": ""} if is_bookkeeping else record


def _plain(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        return value.model_dump(warnings=False)
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value


def _new_among(given: Sequence[str], last_stored: Iterable[str], prompts: Sequence[int]) -> list[int]:
    """Their places. A program may have trimmed, edited or summarised any part of a history that it gives again."""
    as_given = set(given)  # it may hold a reply as the user saw it, without the Remember lines
    stored = [uid if uid in as_given else uid.partition("+")[0] for uid in last_stored]
    if (known := _overlap(stored, given)) > 1 or len(prompts) < 2:
        return list(range(known, len(given)))
    in_order, last = " ".join(stored), prompts[-1]
    # The last turn may say again what an earlier one said, so it counts as known only in the same place.
    repeated = takewhile(lambda end: " ".join(given[last - 1 : end + 1]) in in_order, range(last, len(given)))
    may_be_known = last + max(len(list(repeated)), _overlap(stored, given[last:]))
    unmatched, matched = Counter(stored), set()
    for place, uid in enumerate(given[:may_be_known]):
        unmatched[uid] -= 1
        if unmatched[uid] >= 0:
            matched.add(place)
    by_chance = {place for place in prompts if matched.isdisjoint((place - 1, place + 1))}  # such as another "yes"
    new = sorted(set(range(len(given))) - (matched - by_chance))
    return new[1:] if new[:1] == [0] and len(given) > 2 and {1, 2}.isdisjoint(new) else new  # the first is a summary


def _overlap(stored: Sequence[str], given: Sequence[str]) -> int:
    """How many end the one and start the other. This is Knuth, Morris and Pratt's table, which takes linear time."""
    both, lengths = [*given, None, *stored], [0]
    for uid in both[1:]:
        length = lengths[-1]
        while length and uid != both[length]:
            length = lengths[length - 1]
        lengths.append(length + (uid == both[length]))
    return lengths[-1]


def _uid(line: Sequence[Message]) -> str:
    """Of what the user saw, and then of any Remember lines. It outlasts `forget`."""
    seen = [(each.role, without_remember_lines(each.text)) for each in line]
    hidden = [written for each in line for written in remember_lines_in(each.text)]
    return "+".join(sha256(ascii(part).encode()).hexdigest()[:16] for part in (seen, hidden) if part)
