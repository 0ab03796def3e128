"""The parts of a message that could stand as a memory, each with the features of its structure."""

import math
import re
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from capsulekit.memory.trajectories import FALLBACK, kind_by_cue
from capsulekit.sessions.conclusions import passages
from capsulekit.sessions.documents import is_plan
from capsulekit.sessions.excerpts import GAP, joined
from capsulekit.sessions.pieces import CODE, pieces_of
from capsulekit.sessions.requests import gives_an_errand, objects
from capsulekit.store.messages import MessageRow
from capsulekit.text import prose
from capsulekit.text.quotes import own_words
from capsulekit.text.remember_line import is_remember_line

_READ = 20_000  # characters of a message
_USUAL_LENGTH, _LONGEST = 420, 800
_LEANS_BACK = r"(?i)(?:and |but |so )?(?:its?|this|that|these|those|they|he|she|both|which|otherwise)\b"
NAME_IN_CODE = r"[a-z][A-Z]|\w_\w|\w\.[a-z]{1,4}\b|\w/\w|\w\(\)|`"
_REASON = r"\b(?:because|since|so|instead|rather than|due to|caus\w+|means)\b"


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

    def features(self) -> dict[str, float]:
        text, lowered = self.text, self.text.lower()
        words, cue = lowered.split(), kind_by_cue(lowered)
        return {
            **{f"by {voice}": self.voice is voice for voice in Voice},
            "opens the message": self.place == 0,
            "length of the message": math.log(self.among) / 2,
            "characters": len(text) / 500,
            "different words": math.log1p(len(set(prose.content_words(text)))) / 2,
            "plain words": sum(word in prose.STOP_WORDS for word in words) / len(words) * 2,
            "signs": min(10 * len(re.findall(r"[{}=<>/\\|\[\]]", text)) / len(text), 1),
            "number": bool(re.search(r"\d", text)),
            "proper name": bool(re.search(r"[a-z] [A-Z][a-z]", text)),
            "name in code": bool(re.search(NAME_IN_CODE, text)),
            "list": "•" in text or "(1)" in text,
            "first person": bool(re.search(prose.FIRST_PERSON, lowered)),
            "second person": bool(re.search(r"\byour?\b", lowered)),
            "says when": bool(re.search(prose.TIME_SAID, lowered)),
            "reason": bool(re.search(_REASON, lowered)),
            "fault": bool(re.search(r"\b(?:cause|why|issue|problem|bug|fix)\b", lowered)),
            "hedges": bool(re.search(r"\b(?:maybe|might|may|probably|not sure|i think|hypothesis|would)\b", lowered)),
            "negation": bool(re.search(r"\b(?:not|never|only)\b|n't", lowered)),
            "cue": cue not in ("fact", "event"),
            "cue in a short text": cue not in ("fact", "event") and len(text) < 120,
            "plainly concludes": cue in ("decision", "lesson") and self.among == 1,
            "whole sentence": text[0].isupper() and text.endswith("."),
            "errand": self.voice is Voice.USER and gives_an_errand(text),
            "objects": objects(text),
        }


def paragraphs_of(row: MessageRow, *, is_mid_turn: bool) -> list[Paragraph]:
    if row.kind == "plan" or (row.role == "user" and is_plan(row.text)):
        voice, texts = Voice.PLAN, _passages(row.text[:_READ])
    elif row.role == "assistant":
        voice = Voice.WORKING if is_mid_turn else Voice.AGENT
        texts = _passages(own_words(row.text[:_READ], by_user=False))
    else:
        voice = Voice.NAMED if row.speaker else Voice.USER if row.role == "user" else Voice.LOG
        typed = own_words(row.text[:_READ], by_user=row.role == "user")
        texts = _runs(typed, _USUAL_LENGTH) if voice is not Voice.LOG else _runs("" if _is_a_title(typed) else typed, 0)
    fitting = [text for text in texts if 8 < len(text) <= _LONGEST]
    return [Paragraph(row, voice, text, place, len(fitting)) for place, text in enumerate(fitting)]


def _is_a_title(line: str) -> bool:
    """A log's reader keeps a heading's words without its mark."""
    is_bare = line.count(" ") < 7 and not re.search(r"[\d.,;:!。]", line)
    return is_bare and line.isascii() and kind_by_cue(line.lower()) == FALLBACK


def _passages(markdown: str) -> Iterator[str]:
    lines = (line for line in markdown.splitlines() if not is_remember_line(line))
    for run in passages(pieces_of("\n".join(lines))):
        if len(prose.content_words(text := joined(run).replace(f" {GAP}", "."))) > 4 and CODE not in text:
            yield text


def _runs(text: str, room: int) -> Iterator[str]:
    """Statements that follow each other, up to `room` characters. One that leans on the last stays with it."""
    for paragraph in prose.paragraphs(text):
        run = ""
        for said in prose.sentences(paragraph.text) if paragraph.shape in ("text", "item") else ():
            sentence = prose.without_filler(said)
            is_statement = bool(sentence) and sentence[-1] not in "?？:" and not prose.looks_like_code(sentence)
            leans = re.match(_LEANS_BACK, sentence)
            if run and not (is_statement and len(run) + len(sentence) < (_USUAL_LENGTH if leans else room)):
                yield run
                run = ""
            if is_statement and (run or not sentence.endswith("!") or len(prose.content_words(sentence)) > 2):
                run = f"{run} {sentence}".strip()
        if run:
            yield run
