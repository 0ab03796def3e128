"""How a memory is stored: redacted, merged with its twin, and indexed. `supersession.py` builds on it."""

import json
import re
import uuid
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.memory.records import label
from capsulekit.store import memories, passages
from capsulekit.store.memories import MemoryRow, Pointer
from capsulekit.store.passages import memory_passage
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
    pinned: bool = False


@lru_cache(maxsize=2)  # a write asks twice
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


def twins(context: Context, essence: str) -> list[MemoryRow]:
    """The memories that say the same, in any state. A fingerprint ignores endings, but a tense changes the fact."""
    found = memories.with_fingerprint(context.db, context.agent, fingerprint(essence))
    return [each for each in found if _tenses(each.essence) == _tenses(essence)]


def _tenses(essence: str) -> set[str]:
    return set(re.findall(r"\b[a-z]{2,}(?:ed|ing)\b", essence.lower()))


def store(context: Context, draft: Draft, apart_from: Collection[int] = ()) -> tuple[MemoryRow, bool]:
    """Returns the memory, and whether it is new. It merges with none of `apart_from`. Call it inside `writing`."""
    db, row = context.db, _row(context, draft)
    living = (each for each in twins(context, row.essence) if each.state != "superseded" and each.id not in apart_from)
    twin = next((each for each in living if each.shared == row.shared), None)
    # A key's value is exact, down to its letter case.
    is_new = not twin or bool(draft.capsule_id or (row.key and (twin.key, twin.essence) != (row.key, row.essence)))
    if twin is None or is_new:
        row = memories.add(db, row)
        passages.add(db, [memory_passage(context, row, draft.pointers)])
    else:
        row = memories.update(db, _merged(twin, row))
    memories.attach(db, row.id, draft.pointers, filter(None, (label(one_line(tag, 100)) for tag in draft.tags)))
    return row, is_new


def index_again(context: Context, memory_id: int) -> None:
    """After its words have changed."""
    db = context.db
    pointers = [pointer for _, pointer in memories.pointers_of(db, [memory_id])]
    passages.remove(db, "memory_id = ?", memory_id)
    passages.add(db, [memory_passage(context, row, pointers) for row in memories.with_ids(db, [memory_id])])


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
        pinned=int(draft.pinned),
    )


def _merged(old: MemoryRow, new: MemoryRow) -> MemoryRow:
    """Said again, it is current again, and as recent as its latest telling."""
    deliberate = new.origin == "written" or (new.origin == "said" and old.origin in memories.FROM_A_TRANSCRIPT)
    return old._replace(
        importance=max(old.importance, new.importance),
        context=json.dumps(json.loads(new.context) | json.loads(old.context), ensure_ascii=False),
        trajectory=new.trajectory if deliberate and old.origin != "written" else old.trajectory,
        origin=new.origin if deliberate else old.origin,
        dated=old.dated if old.key else max(old.dated, new.dated),
        written_at=new.written_at,
        state="current",
        pinned=old.pinned or new.pinned,
    )
