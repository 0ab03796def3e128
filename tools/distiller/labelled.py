"""The distiller's training paragraphs: our own model-labelled text, and the public data sets if they are given.

A line of our text is `SPEAKER | LABEL | TEXT`. The label is a trajectory, or `-` for what is not worth keeping, and
ends in `!` if the line overrules an earlier one, which the fit does not use. The lines of trajectories.txt stand each
by itself.
"""

import json
import lzma
import random
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import capsulekit
from capsulekit.memory.distilling.paragraphs import Paragraph, paragraphs_of
from capsulekit.readers import SPOKEN
from capsulekit.store import messages
from capsulekit.store.messages import MessageRow
from capsulekit.text.embedder import Embedder

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
from conversations import histories

_ROLES = {"user": "user", "agent": "assistant", "working": "assistant", "log": "log"}
_KEYS_WITHIN = 300  # characters


class Labelled(NamedTuple):
    said: Paragraph
    source: str  # own, trajectories, sessions, conversations or advice
    document: str  # a fold holds whole documents
    is_kept: bool
    trajectory: str = ""
    facts: frozenset[str] = frozenset()  # the labelled facts that it carries


def own_text() -> Iterator[Labelled]:
    for path in sorted(Path(__file__).parent.glob("*.txt")):
        source, gap = ("trajectories", "\n") if path.stem == "trajectories" else ("own", "\n\n")
        for number, document in enumerate(path.read_text().strip().split(gap)):
            for line in document.splitlines():
                speaker, label, text = (part.strip() for part in line.split("|", 2))
                name = None if speaker in _ROLES else speaker
                row = MessageRow(0, "", 0, _ROLES.get(speaker, "log"), text, None, name, None, None, 0, 0, None, 0, 0)
                parts, kind = paragraphs_of(row, is_mid_turn=speaker == "working"), label.rstrip("!")
                for said in sorted(parts, key=lambda each: -len(each.text))[: None if label == "-" else 1]:
                    yield Labelled(said, source, f"{path.stem} {number}", kind != "-", kind)


def lasting_facts(folder: Path) -> dict[str, list[dict]]:
    return {name: each["lasting"] for name, each in json.loads((folder / "lasting.json").read_text()).items()}


def coding_sessions(folder: Path, model: Embedder) -> Iterator[Labelled]:
    """Worth keeping is what is like a labelled fact, and has its key words or stands on one of its lines."""
    for name, facts in lasting_facts(folder).items():
        vectors = [model.embed(fact["fact"]).vector for fact in facts]
        for said in _paragraphs(lzma.decompress((folder / f"{name}.jsonl.xz").read_bytes()).decode()):
            carried = frozenset(fact["fact"] for fact in facts if _carries(said.essence.lower(), fact["keys"]))
            is_on_a_line = any(said.row.line in fact["lines"] for fact in facts)
            own = model.embed(said.text).vector if carried or is_on_a_line else None
            likeness = 0 if own is None else max(vector @ own for vector in vectors)
            yield Labelled(said, "sessions", name, bool(likeness > (0.35 if carried else 0.55)), facts=carried)


def conversations(locomo: Path) -> Iterator[Labelled]:
    """A line is worth keeping if a question needs it. Each carries itself as its fact."""
    for number, history in enumerate(histories(locomo)):
        needed = {ref for question in history.questions for ref in question.evidence}
        for name, talk in history.transcripts.items():
            for said in _paragraphs("".join(f"{json.dumps(each)}\n" for each in talk)):
                ref = f"{name}#line_{said.row.line}"
                yield Labelled(said, "conversations", str(number), ref in needed, facts=frozenset([f"{number} {ref}"]))


def advice(longmemeval: Path) -> Iterator[Labelled]:
    """What an assistant says in everyday chats, none of which is worth keeping."""
    talks = [talk for history in histories(longmemeval) for talk in history.transcripts.values()]
    for number, talk in enumerate(random.Random(0).sample(talks, 120)):
        replies = "".join(f"{json.dumps(each)}\n" for each in talk[:4] if each["role"] == "assistant")
        yield from (Labelled(said, "advice", str(number), False) for said in _paragraphs(replies) if replies)


def _paragraphs(transcript: str) -> list[Paragraph]:
    with tempfile.TemporaryDirectory() as folder, capsulekit.init(folder) as workspace:
        Path(folder, "talk.jsonl").write_text(transcript)
        workspace.handoff(Path(folder, "talk.jsonl"))
        db = workspace.context.db
        rows = [row for row in messages.after(db, 1, 0, 0, 10**6) if row.role in SPOKEN and not row.rewound]
        mid_turn = messages.followed_by_a_call(db, [row.id for row in rows])
    return [said for row in rows for said in paragraphs_of(row, is_mid_turn=row.id in mid_turn)]


def _carries(text: str, keys: list[str]) -> bool:
    starts = (found.start() for key in keys for found in re.finditer(re.escape(key), text))
    return any(all(key in text[start : start + _KEYS_WITHIN] for key in keys) for start in starts)
