"""The parts of a message that could stand as a memory, and the statements that a distiller makes of them."""

import math
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import NamedTuple

from capsulekit.memory.trajectories import kind_by_cue
from capsulekit.store.messages import MessageRow
from capsulekit.text import prose
from capsulekit.text.lines import flatten
from capsulekit.text.markdown import blocks
from capsulekit.text.quotes import own_words
from capsulekit.text.remember_line import is_remember_line

_READ = 20_000  # characters of a message
_SHORTEST, _USUAL_LENGTH, _LONGEST = 9, 420, 800
_FEWEST_WORDS_OF_AN_AGENT = 5
_OF_A_WORD = 0.4  # there are many of these features, so each is held back more in the fit
_LONGEST_CODE, _MORE_IF_LEANING = 100, 340
_LEANS_BACK = r"(?i)•|(?:and |but |so )?(?:its?|this|that|these|those|they|he|she|both|which|otherwise)\b"
_NAMES_A_PLAN = r"(?i)\b(?:plan|spec|specification|design|implement|proposal)\b"
_NAME_IN_CODE = r"[a-z][A-Z]|\w_\w|\w\.[a-z]{1,4}\b|\w/\w|\w\(\)|`"


class Voice(StrEnum):
    USER = "user"  # talking to an agent
    NAMED = "named"  # one of several people
    LOG = "log"
    AGENT = "agent"  # closing a turn
    WORKING = "working"  # the agent between tool calls
    PLAN = "plan"


OF_THE_AGENT = (Voice.AGENT, Voice.WORKING, Voice.PLAN)


class Paragraph(NamedTuple):
    row: MessageRow
    voice: Voice
    text: str
    place: int = 0  # among those of its message
    among: int = 1

    @property
    def essence(self) -> str:
        speaker = self.row.speaker or ("User" if self.voice is Voice.USER else None)
        return f"{speaker}: {self.text}" if speaker else self.text

    @property
    def order(self) -> tuple[int, int]:
        return self.row.line, self.place

    def features(self) -> dict[str, float]:
        """What the layers know of it, beside its vector. One that is absent is zero."""
        text, lowered = self.text, self.text.lower()
        words, cue = lowered.split(), kind_by_cue(lowered)
        return {
            f"by {self.voice}": 1,
            **{f"word {word}": _OF_A_WORD for word in prose.STOP_WORDS.intersection(re.findall(r"\w+", lowered))},
            f"cue of {cue}": 1,
            "opens the message": self.place == 0,
            "length of the message": math.log(self.among) / 2,
            "characters": len(text) / 500,
            "different words": math.log1p(len(set(prose.content_words(text)))) / 2,
            "plain words": sum(word in prose.STOP_WORDS for word in words) / len(words) * 2,
            "signs": min(10 * len(re.findall(r"[{}=<>/\\|\[\]]", text)) / len(text), 1),
            "number": bool(re.search(r"\d", text)),
            "proper name": bool(re.search(r"[a-z] [A-Z][a-z]", text)),
            "name in code": bool(re.search(_NAME_IN_CODE, text)),
            "list": "•" in text,
            "says when": bool(re.search(prose.TIME_SAID, lowered)),
            "cue in a short text": cue not in ("fact", "event") and len(text) < 120,
            "whole sentence": text[0].isupper() and text.endswith("."),
        }


class Statement(NamedTuple):
    message: MessageRow
    essence: str
    trajectory: str
    importance: float


def as_paragraph(row: MessageRow, essence: str) -> Paragraph:
    """The paragraph that a stored memory was made of."""
    return Paragraph(row, _voice(row, is_mid_turn=False), essence.removeprefix(f"{row.speaker or 'User'}: "))


def paragraphs_of(row: MessageRow, *, is_mid_turn: bool) -> list[Paragraph]:
    voice = _voice(row, is_mid_turn)
    text = own_words(row.text[:_READ], by_user=row.role == "user" and voice is not Voice.PLAN)
    if voice in OF_THE_AGENT:
        text = "\n".join(line for line in text.splitlines() if not is_remember_line(line))
        runs = [run for run in _sections(text) if len(prose.content_words(run)) >= _FEWEST_WORDS_OF_AN_AGENT]
    else:
        lines = (line for block in blocks(text) if block.shape in ("text", "item") for line in block.text.splitlines())
        room = 0 if voice is Voice.LOG else _USUAL_LENGTH  # a log goes from one matter to the next with each sentence
        runs = [run for line in lines for run in _runs(_statements(line), room)]
    fitting = [run for run in runs if _SHORTEST <= len(run) <= _LONGEST]
    return [Paragraph(row, voice, run, place, len(fitting)) for place, run in enumerate(fitting)]


def _voice(row: MessageRow, is_mid_turn: bool) -> Voice:
    if row.kind == "plan" or (row.role == "user" and _is_a_plan(row.text[:_READ])):
        return Voice.PLAN
    if row.role == "assistant":
        return Voice.WORKING if is_mid_turn else Voice.AGENT
    return Voice.NAMED if row.speaker else Voice.USER if row.role == "user" else Voice.LOG


def _is_a_plan(request: str) -> bool:
    """A pasted document that is to be worked from. Any other is somebody else's words."""
    return (
        bool(re.search(_NAMES_A_PLAN, request[:300])) and sum(each.shape == "heading" for each in blocks(request)) > 1
    )


def _sections(markdown: str) -> Iterator[str]:
    """An agent's text runs on from block to block, until the next heading."""
    parts: list[str] = []
    for block in blocks(markdown):
        if block.shape == "heading":
            parts += ["", f"{flatten(block.text).rstrip(':')}:"]
        elif block.shape == "item":
            parts.append(f"• {flatten(block.text)}")
        elif block.shape == "code":
            parts.append(f"`{flatten(block.text)}`" if len(block.text) <= _LONGEST_CODE else "")
        else:
            parts.append(" ".join(each for each in _statements(block.text) if each and not prose.is_narration(each)))
    return _runs(parts, _USUAL_LENGTH)


def _statements(text: str) -> Iterator[str]:
    """Its sentences. A question, a line of code or a bare exclamation is given as an empty one."""
    for said in prose.sentences(flatten(text)):
        sentence = prose.without_filler(said)
        is_bare = sentence.endswith("!") and len(prose.content_words(sentence)) < 3
        yield "" if is_bare or sentence.endswith(("?", "？")) or prose.looks_like_code(sentence) else sentence


def _runs(parts: Iterable[str], room: int) -> Iterator[str]:
    """Neighbours joined, up to `room` characters or an empty part. One that leans on the last gets more room."""
    run = ""
    for part in (*parts, ""):
        leans = run.endswith(":") or re.match(_LEANS_BACK, part)
        if run and (not part or len(run) + len(part) >= (room + _MORE_IF_LEANING if leans else room)):
            if whole := " ".join(prose.sentences(run)[:-1]) if run.endswith(":") else run:  # it led in to nothing
                yield whole
            run = ""
        run = f"{run} {part}".strip()
