"""LoCoMo and LongMemEval, from their own JSON files, as transcripts and questions with known evidence lines."""

import json
import lzma
import re
import statistics
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import capsulekit

_UNANSWERABLE = 5  # a category of LoCoMo


class Question(NamedTuple):
    text: str
    asked_at: datetime
    evidence: frozenset[str]


class History(NamedTuple):
    transcripts: dict[str, list[dict[str, str]]]
    questions: list[Question]

    def ingested(self, home: Path) -> capsulekit.Workspace:
        workspace = capsulekit.init(home)
        (home / "talks").mkdir(exist_ok=True)
        for name, messages in self.transcripts.items():
            (home / "talks" / f"{name}.jsonl").write_text("".join(f"{json.dumps(each)}\n" for each in messages))
        workspace.ingest(home / "talks")
        return workspace


def histories(path: Path) -> list[History]:
    samples = json.loads(lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes())
    return [each for each in map(_locomo if "qa" in samples[0] else _longmemeval, samples) if each.questions]


def figures(results: Iterable[tuple[Question, Sequence[str | None]]]) -> dict[str, float]:
    """From each question with the pointers of its hits."""

    def scored() -> Iterator[tuple[float, bool, bool]]:
        for question, refs in results:
            needed = {ref.partition("#")[0] for ref in question.evidence}
            leading = set([*dict.fromkeys(ref.partition("#")[0] for ref in refs if ref)][:5])
            share = len(question.evidence.intersection(refs[:10])) / len(question.evidence)
            yield share, not needed.isdisjoint(leading), needed <= leading

    columns = zip(("line@10", "any@5", "all@5"), zip(*scored(), strict=True), strict=True)
    return {name: round(statistics.fmean(column), 3) for name, column in columns}


def _locomo(sample: dict[str, Any]) -> History:
    transcripts, refs, when = {}, {}, datetime.now(UTC)
    for name, turns in sample["conversation"].items():
        if isinstance(turns, list):
            written = sample["conversation"][f"{name}_date_time"]
            when = datetime.strptime(f"{written} +0000", "%I:%M %p on %d %B, %Y %z")
            refs |= {turn["dia_id"]: f"{name}#line_{line}" for line, turn in enumerate(turns, 1)}
            texts = (
                turn["text"] + (f" [photo: {turn['blip_caption']}]" if turn.get("blip_caption") else "")
                for turn in turns
            )
            transcripts[name] = [
                {"role": "user", "name": turn["speaker"], "content": text, "timestamp": when.isoformat()}
                for turn, text in zip(turns, texts, strict=True)
            ]
    cited = (
        (qa, re.findall(r"D\d+:\d+", str(qa["evidence"]))) for qa in sample["qa"] if qa["category"] != _UNANSWERABLE
    )
    questions = (
        Question(qa["question"], when, frozenset(refs[each] for each in ids if each in refs)) for qa, ids in cited
    )
    return History(transcripts, [question for question in questions if question.evidence])


def _longmemeval(sample: dict[str, Any]) -> History:
    def moment(written: str) -> datetime:
        return datetime.strptime(f"{written} +0000", "%Y/%m/%d (%a) %H:%M %z")

    talks = {
        f"chat_{number}": talk
        for number, talk in enumerate(zip(sample["haystack_dates"], sample["haystack_sessions"], strict=True))
    }
    transcripts = {
        name: [
            {"role": turn["role"], "content": turn["content"], "timestamp": moment(date).isoformat()} for turn in turns
        ]
        for name, (date, turns) in talks.items()
        if turns
    }
    evidence = frozenset(
        f"{name}#line_{line}"
        for name, (_, turns) in talks.items()
        for line, turn in enumerate(turns, 1)
        if turn.get("has_answer")
    )
    is_answerable = evidence and not sample["question_id"].endswith("_abs")
    return History(
        transcripts, [Question(sample["question"], moment(sample["question_date"]), evidence)] if is_answerable else []
    )
