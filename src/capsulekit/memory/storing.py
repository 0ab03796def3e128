"""The one way in which a memory is stored: redacted, merged with its twin, superseding its key, and indexed."""

import json
import re
import uuid
from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from capsulekit.errors import BadInput
from capsulekit.index.by_words import memory_passage
from capsulekit.memory.records import label
from capsulekit.store import memories, passages
from capsulekit.store.context import Context
from capsulekit.store.memories import MemoryRow, Pointer
from capsulekit.text.lines import flatten, one_line
from capsulekit.text.prose import CJK
from capsulekit.text.redact import redact, redact_value
from capsulekit.text.terms import stems

LONGEST_ESSENCE = 2000
_MOST_LABELS = 50
# Words that two statements may differ in and still say the same.
_PADDING = frozenset("a an the is are am s do does that really very quite just also please".split())  # noqa: SIM905
_FRONTED = r"(?i)((?:above|below|after|before|at|in|on|for|from|when|if|during|since|until|with|without) [^,]+), (.+)"


class Draft(NamedTuple):
    essence: str
    trajectory: str
    dated: float
    importance: float
    origin: str
    context: Mapping[str, str] = {}
    pointers: Sequence[Pointer] = ()
    tags: Sequence[str] = ()
    key: str | None = None
    shared: bool = False
    capsule_id: str | None = None


def fingerprint(essence: str) -> str:
    """Equal for statements with the same words in the same order, but for padding, endings and a fronted clause."""
    text = re.sub(r"(?<=\d),(?=\d{3})", "", essence.lower().replace("’", "'").replace("n't", " not"))
    if fronted := re.fullmatch(_FRONTED, text):
        text = f"{fronted[2]} {fronted[1]}"
    tokens = re.findall(rf"[{CJK}]|-?\d+(?:[.:/-]\d+)*|[^\W{CJK}]+|!(?=[=\w])|[^\w\s.,;:!'\"`()“”‘–—。，、！-]", text)
    # A lone letter in the middle is a name, as in "plan A"; a name keeps its ending, as in "Williams".
    names = {name.lower() for name in re.findall(r"(?<=\w )[A-Z]\w*", essence)}
    kept = [token for token in tokens if token not in _PADDING or (token == "a" and token in names)]
    words = [
        token if token in names and token.endswith("s") else stem for token, stem in zip(kept, stems(kept), strict=True)
    ]
    return sha256(" ".join(words or [text]).encode()).hexdigest()[:24]


def store(context: Context, draft: Draft) -> tuple[MemoryRow, bool]:
    """Returns the memory, and whether it is new. Call it inside `writing`."""
    db, row = context.db, _row(context, draft)
    twin = memories.twin(db, row.agent, row.shared, row.fingerprint)
    # A key's value is exact, down to its letter case.
    is_new = not twin or bool(draft.capsule_id or (row.key and (twin.key, twin.essence) != (row.key, row.essence)))
    if twin is None or is_new:
        if row.key:
            memories.supersede(db, row.agent, row.shared, row.key)
        row = memories.add(db, row)
        passages.add(db, [memory_passage(context, row, draft.pointers)])
    else:
        row = memories.update(db, _merged(twin, row))
    memories.attach(db, row.id, draft.pointers, filter(None, (label(one_line(tag, 100)) for tag in draft.tags)))
    return row, is_new


def _row(context: Context, draft: Draft) -> MemoryRow:
    if len(draft.essence) > LONGEST_ESSENCE:
        raise BadInput(f"a memory may have {LONGEST_ESSENCE:,} characters. Give its essence, and point to the rest.")
    if not (essence := flatten(redact(draft.essence))):
        raise BadInput('the memory is empty. Say what to keep: capsule remember "ESSENCE"')
    if not 0 <= draft.importance <= 1:
        raise BadInput("importance runs from 0 to 1.")
    if max(len(draft.tags), len(draft.context)) > _MOST_LABELS or len(draft.key or "") > 200:
        raise BadInput(f"a memory may have {_MOST_LABELS} tags, as many context entries, and a key of 200 characters.")
    facts = {
        one_line(str(name), 100): one_line(redact_value(name, str(value)), 500)
        for name, value in draft.context.items()
        if name != "date"
    }
    return MemoryRow(
        id=0,
        capsule_id=draft.capsule_id or str(uuid.uuid4()),
        agent=context.agent,
        shared=int(draft.shared),
        essence=essence,
        trajectory=one_line(draft.trajectory, 300),
        context=json.dumps(facts, ensure_ascii=False),
        dated=draft.dated,
        written_at=context.db.now(),
        importance=round(draft.importance, 2),
        key=one_line(draft.key or "", 200) or None,
        origin=draft.origin,
        fingerprint=fingerprint(essence),
    )


def _merged(old: MemoryRow, new: MemoryRow) -> MemoryRow:
    """Said again, it is current again, and as recent as its latest telling."""
    deliberate = new.origin == "written"
    return old._replace(
        importance=max(old.importance, new.importance),
        context=json.dumps(json.loads(new.context) | json.loads(old.context), ensure_ascii=False),
        trajectory=new.trajectory if deliberate and old.origin != "written" else old.trajectory,
        origin=new.origin if deliberate else old.origin,
        dated=old.dated if old.key else max(old.dated, new.dated),
        written_at=new.written_at,
        state="current",
    )
