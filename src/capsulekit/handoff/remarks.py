"""What was said, cut into remarks that stand alone."""

import re
from collections.abc import Iterable, Iterator

from capsulekit.text.lines import clip
from capsulekit.text.prose import content_words, is_narration, looks_like_code, paragraphs, sentences, without_filler
from capsulekit.text.quotes import with_marks

MOST_CHARACTERS = 30_000  # of one message
_LONGEST, _USUAL_LENGTH = 400, 240
_LONG_PATH = r"(?<![\w/:.])[~.]?/?(?:[\w.@-]{1,80}/){2,20}(?=[\w.@-]+/[\w-]+\.\w)"


def remarks_in(text: str, *, is_typed: bool) -> Iterator[str]:
    """Runs of sentences. What the user typed keeps all its words; from the rest, filler and narration go."""
    group: list[str] = []
    room = _LONGEST if is_typed else _USUAL_LENGTH
    for sentence, is_heading in _statements(text, is_typed):
        length = sum(map(len, group))
        leads_in = bool(group) and group[-1].endswith(":") and length < room
        if group and not leads_in and (length + len(sentence) > room or (is_heading and not is_typed)):
            yield from _finished(group, is_typed)
            group = []
        group.append(sentence)
    yield from _finished(group, is_typed)


def tidy(text: str) -> str:
    """A whole message on one line."""
    lines = paragraphs(with_marks(text[:MOST_CHARACTERS], by_user=False))
    return _shortened(_joined(each.text for each in lines if each.text))


def _statements(text: str, is_typed: bool) -> list[tuple[str, bool]]:
    found: list[tuple[str, bool]] = []
    for paragraph in paragraphs(text[:MOST_CHARACTERS]):
        is_heading = paragraph.shape == "heading"
        if paragraph.shape == "code" or is_heading:
            _close_lead_in(found, is_typed)
        for sentence in sentences(_shortened(paragraph.text[:3000])):
            kept = sentence if is_typed else without_filler(sentence)
            if kept and (is_typed or not (is_narration(kept) or looks_like_code(kept))):
                found.append((kept + (":" if is_heading and kept[-1] not in ":.?!" else ""), is_heading))
    return found


def _close_lead_in(found: list[tuple[str, bool]], is_typed: bool) -> None:
    """What it led to is left out, so it must stand alone or go."""
    if found and found[-1][0].endswith(":"):
        sentence, is_heading = found.pop()
        if is_typed or len(sentence.split()) > 6:
            found.append((sentence[:-1] + ".", is_heading))


def _finished(group: list[str], is_typed: bool) -> Iterator[str]:
    text = _joined(group).rstrip(":")
    if len(content_words(text)) >= (2 if is_typed else 4):
        yield text if is_typed else clip(text, _LONGEST)


def _shortened(text: str) -> str:
    return re.sub(_LONG_PATH, "", text) if text.count("/") > 2 else text


def _joined(pieces: Iterable[str]) -> str:
    return " ".join(piece if piece[-1] in ".:;,!?。！？" else f"{piece};" for piece in pieces).removesuffix(";")
