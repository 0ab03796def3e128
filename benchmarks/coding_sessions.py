"""Claude Code sessions with model-labelled questions: a folder of NAME.jsonl.xz files and their lasting.json."""

import json
import lzma
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import capsulekit


class Asked(NamedTuple):
    kind: str  # "lasting" for what was learnt or decided, "history" for what was run or failed
    transcript: str
    text: str
    sessions: frozenset[str]  # the starts of their ids
    lines: frozenset[int]

    def is_answered_by(self, ref: str | None) -> bool:
        return ref is not None and ref[:8] in self.sessions and int(ref.rpartition("_")[2]) in self.lines


def ingested(folder: Path, home: Path) -> capsulekit.Workspace:
    workspace = capsulekit.init(home)
    (home / "sessions").mkdir(exist_ok=True)
    for name in json.loads((folder / "lasting.json").read_text()):
        (home / "sessions" / f"{name}.jsonl").write_bytes(lzma.decompress((folder / f"{name}.jsonl.xz").read_bytes()))
    workspace.ingest(home / "sessions")
    return workspace


def questions(folder: Path) -> Iterator[Asked]:
    for name, labels in json.loads((folder / "lasting.json").read_text()).items():
        text = lzma.decompress((folder / f"{name}.jsonl.xz").read_bytes()).decode()
        sessions = frozenset(each[:8] for each in re.findall(r'"sessionId": ?"([^"]+)"', text))
        for kind in ("lasting", "history"):
            yield from (
                Asked(kind, name, each["question"], sessions, frozenset(each["lines"])) for each in labels[kind]
            )
