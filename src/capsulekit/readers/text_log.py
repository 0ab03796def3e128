"""Plain text and Markdown logs. A line is a message; a leading date or `Speaker:` holds until the next."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self
from unicodedata import normalize

from msgspec import field

from capsulekit.errors import BrokenRecord
from capsulekit.readers import Entry, Message, Origin
from capsulekit.readers.plain_json import ROLES
from capsulekit.readers.reader import Reader
from capsulekit.readers.turns import fence_after
from capsulekit.system.clock import DAY, midnight_before
from capsulekit.system.dates import DATE, TIME, Dates
from capsulekit.text.lines import flatten
from capsulekit.text.markers import WAKE_TITLE, cut_private
from capsulekit.text.redact import redact

_MARKER = r"\s*(?:(#{1,6}) +|[-*+•>] +)?"
_WHEN = rf"(?i)[\[(*]*(?:date:[* ]*)?(?:(?P<date>{DATE})|(?P<time>{TIME}))[\])*]*(?:\s*[-–—:|,.]+)?(?:\s+|$)"
_SPEAKER = r"[*_]*([^\W\d_][\w.'-]{0,24}(?: [^\W\d_][\w.'-]{0,24}){0,2})[*_]*(?::[*_]*(?:\s+|$)|：)"
# These start a line as a name would, and belong to its text.
_LABELS = (
    r"(?i)(?:note|nb|ps|todo|done|doing|next|decision|decided|lesson|learned|finding|result|outcome|reason|why|cause"
    r"|fix|risk|warning|error|info|debug|status|summary|update|question|answer|goal|plan|idea|rule|action|blocked"
    r"|example|subject|title|topic|location|event|weather|important|reminder|problem|issue|step)s?\b"
)
_KEY_LINE = r"[A-Za-z0-9+/=]{16}|^[>\s]*[A-Za-z0-9+/=]*$|^(?:Proc-Type|DEK-Info|Version|Comment): |-----END"
_VERB = r"(?:is|was|will|would|has|had|marks|works|suits)\b"  # after a date that is the subject of its sentence
_WRAP_COLUMN = 60
_LONGEST_CODE = 1000  # lines
_LONGEST_HELD = 50_000  # characters of a line
_SUFFIXES = {".txt", ".text", ".md", ".markdown", ".log"}


def is_named_as_text(path: Path) -> bool:
    return not path.suffix or any(suffix.lower() in _SUFFIXES for suffix in path.suffixes)


class TextLogReader(Reader):
    reads_json = False
    has_bold_speakers: ClassVar[bool] = True

    dates: Dates = field(default_factory=Dates)
    at: float | None = None
    role: str = "log"
    speaker: str | None = None
    held: Message | None = None  # a long line that the next may continue
    held_until: int = 0
    in_wake_text: bool = False
    in_private_key: bool = False
    private_tags: int = 0  # that are open
    fence: str = ""
    fenced: list[tuple[int, str]] = []  # held back, since a fence that is never closed hides no speaker
    turns_are_quoted: bool = False
    is_in_a_list: bool = False  # the speaker was named in an item, and so speaks only that one
    has_structure: bool = False  # a speaker or a date was found

    @staticmethod
    def origin(record: str, path: Path) -> Origin | None:
        turns = re.findall(r"(?im)^\W*(?:user|human|assistant)\W{0,2}:", record)
        return Origin(path.stem) if is_named_as_text(path) or len(turns) > 1 else None

    def read(self, line: int, record: str) -> Iterator[Entry]:
        record, self.private_tags = cut_private(record, self.private_tags)
        text = normalize("NFC", flatten(record))
        if not record or self._is_key_material(text):
            return
        text = redact(text)  # before the name of a secret is taken for a speaker
        before, self.fence = self.fence, fence_after(self.fence, text)
        if before and not self.fence:
            yield from self._released(is_code=True)
        elif before and (text.startswith(before) or len(self.fenced) >= _LONGEST_CODE):  # so it was never closed
            yield from self._released(is_code=False)
            self.fence = ""
            yield from self.read(line, record)
        elif before:
            self.fenced.append((line, text))
            yield from self._released(is_code=True) if len(text) > _LONGEST_HELD else ()
        elif not self.fence:
            yield from self._take(line, text, is_code=False)

    def flush(self) -> Iterable[Entry]:
        self.fence = ""
        return [*self._released(is_code=False), *self._let_go()]

    def _released(self, *, is_code: bool) -> Iterator[Entry]:
        lines, self.fenced = self.fenced, []
        for line, text in lines:
            yield from self._take(line, text, is_code=is_code)

    def _take(self, line: int, text: str, *, is_code: bool) -> Iterator[Entry]:
        if self.held and line == self.held_until + 1 and text[:1].islower() and not re.match(r"\w+: ", text):
            self.held = self.held._replace(text=f"{self.held.text} {text}")
        else:
            yield from self._let_go()
            self.held = self._message(line, text, is_code=is_code)
        self.held_until = line
        if len(text) < _WRAP_COLUMN or text[-1] in ".!?:" or len(self.held.text if self.held else "") > 2000:
            yield from self._let_go()

    def _let_go(self) -> list[Entry]:
        held, self.held = self.held, None
        return [held] if held else []

    def _message(self, line: int, text: str, *, is_code: bool) -> Message | None:
        if self._is_injected(line, text):
            return None
        if self.role in ("user", "assistant") and (is_code or self._is_quotation(text)):
            # Each line is a message of its own, so it has to carry the mark.
            return Message(line, self.role, f"> {text.lstrip('> ')}", self.at) if re.search(r"\w", text) else None
        marker = re.match(_MARKER, text)
        assert marker
        if self._starts_a_turn(text.lstrip("> ")) and not is_code:
            self.turns_are_quoted = text.startswith(">")
        text, is_heading = text[marker.end() :], bool(marker[1])
        dated, text = self._dated(text, anywhere=is_heading)
        is_listed = marker[0].strip() in ("-", "*", "+", "•")
        if dated or is_heading or (is_listed and self.is_in_a_list):
            self.role, self.speaker = "log", None
        if not is_code:
            text = self._spoken(f"{text}:" if is_heading and text.lower() in ROLES else text, is_listed=is_listed)
        self.has_structure |= bool(self.at or self.speaker or self.role != "log")
        if not re.search(r"\w", text):
            return None
        return Message(line, self.role, text, self.at, None, self.speaker, "ok" if self.role == "result" else None)

    def _is_quotation(self, text: str) -> bool:
        return text.startswith(">") and not (self.turns_are_quoted and self._starts_a_turn(text.lstrip("> ")))

    def _is_key_material(self, text: str) -> bool:
        """Redaction sees one message at a time, and would miss the lines after a private key's first."""
        is_material = self.in_private_key and bool(re.search(_KEY_LINE, text))
        is_opened = "PRIVATE KEY" in text and "-----BEGIN" in text
        self.in_private_key = (is_material or is_opened) and "-----END" not in text
        return is_material

    def _is_injected(self, line: int, text: str) -> bool:
        """Wake text runs from its title to a gap that no heading follows, or to the next turn."""
        goes_on = self.in_wake_text and (line == self.held_until + 1 or text.startswith("## "))
        is_title = "# capsule wake: " in text[:60] and re.match(rf"(?:[^#]{{0,40}}[:\]] )?{WAKE_TITLE}", text)
        self.in_wake_text = bool(is_title) or (goes_on and not self._starts_a_turn(text))
        return self.in_wake_text

    def _starts_a_turn(self, text: str) -> bool:
        undated = re.sub(f"^(?:{_WHEN.removeprefix('(?i)')})", "", text.lstrip("# "), flags=re.IGNORECASE)
        named = re.match(_SPEAKER, f"{undated}:" if text.startswith("#") else undated)
        return bool(named and named[1].lower() in ROLES)

    def _dated(self, text: str, *, anywhere: bool) -> tuple[bool, str]:
        when = re.match(_WHEN, text)
        with suppress(BrokenRecord):  # it only looked like a date, so it stays text
            if when and (when["date"] or self.at is not None):
                rest = text[when.end() :]
                if when["date"] == when[0].strip() and not re.search(TIME, when[0]) and re.match(_VERB, rest):
                    return False, text
                at = self.dates.parse(when["date"] or when["time"], self.at)
                is_past_midnight = not when["date"] and at < (self.at or 0) - DAY / 2
                self.at = at + DAY if is_past_midnight else at
                return True, rest
            if anywhere and (inside := re.search(rf"(?i)\b{DATE}", text)):
                self.at = self.dates.parse(inside[0])
        return False, text

    def _spoken(self, text: str, *, is_listed: bool) -> str:
        named = re.match(_SPEAKER, text)
        if not named or re.match(_LABELS, named[1]):
            return text
        is_a_label = text[0] in "*_" and (is_listed or not self.has_bold_speakers)
        # Else the answer of an assistant that we do not know by name would be taken for the user's words.
        has_words = text[named.end() :] or (self.role == "user" and text[0] in "*_")
        if ROLES.get(named[1].lower(), "system") != "system":
            self.role, self.speaker, self.is_in_a_list = ROLES[named[1].lower()], None, False
        elif not is_a_label and has_words and all(not word[0].islower() for word in named[1].split()):
            self.role, self.speaker, self.is_in_a_list = "log", named[1], is_listed
        else:
            return text
        return text[named.end() :]


class DailyNoteReader(TextLogReader):
    """Markdown that is named after its day."""

    has_bold_speakers = False

    @staticmethod
    def origin(record: str, path: Path) -> Origin | None:
        return Origin(path.stem) if re.fullmatch(r"(?i)\d{4}-\d\d-\d\d\.md", path.name) else None

    @classmethod
    def for_file(cls, path: Path) -> Self:
        with suppress(BrokenRecord):  # there is no such day
            return cls(at=Dates().parse(path.stem))
        return cls()

    def _dated(self, text: str, *, anywhere: bool) -> tuple[bool, str]:
        """Another day is what the note speaks of, and not when it was written."""
        before, found = self.at, super()._dated(text, anywhere=False)
        if before and self.at and midnight_before(self.at) != midnight_before(before):
            self.at = before
            return False, text
        return found
