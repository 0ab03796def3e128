"""WhatsApp's "Export chat", from Android and iOS. Its own notices are kept like a tool's output, which nobody said."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec import field

from capsulekit.readers import Entry, Origin
from capsulekit.readers.turns import TurnReader
from capsulekit.system.dates import Dates

_STAMP = r"(\d{1,4}[-./]\d\d?[-./]\d{1,4}),?\s(\d\d?[:.]\d\d(?:[:.]\d\d)?)(\s?[ap]\.?\s?m\.?)?"
_OPENING = rf"(?i)\u200e?(?:\[{_STAMP}\]|{_STAMP}\s[-–])\s"
_SENDER = r'([^:"“”]{1,60}):(?:\s|$)'
_LOG_LEVEL = r"(?i)(?:info|debug|warn|warning|error|critical|user|assistant|note|todo)\b"
_NOT_TYPED = r"(?i)\u200e|<[^<>]{1,40}>$|(?:this message was|you) deleted(?: this message)?\.?$|null$"


class WhatsAppReader(TurnReader):
    dates: Dates = field(default_factory=Dates)

    @staticmethod
    def origin(record: str, path: Path) -> Origin | None:
        """A log can look the same, but most of its lines have no sender."""
        said = [line[found.end() :] for line in record.splitlines() if (found := re.match(_OPENING, line))]
        sent = sum(bool(re.match(_SENDER, text)) and not re.match(_LOG_LEVEL, text) for text in said)
        is_named = re.search(r"(?i)whatsapp|end-to-end encrypted", f"{path.name} {record[:1000]}")
        return Origin(path.stem) if said and (is_named or sent >= 0.7 * len(said)) else None

    def read(self, line: int, record: str) -> Iterator[Entry]:
        if opening := re.match(_OPENING, record):
            day, time, half = opening.groups()[:3] if opening[1] else opening.groups()[3:]
            at = self.dates.parse(f"{day} {time.replace('.', ':')} {re.sub(r'[^A-Za-z]', '', half or '')}")
            record = record[opening.end() :]
            sender = re.match(_SENDER, record)
            if sender and not re.match(_NOT_TYPED, record[sender.end() :]):
                yield from self.begin("log", sender[1].strip("~ \u202a\u202c\u202f\u200e"))
                record = record[sender.end() :].removesuffix("<This message was edited>").rstrip("\u200e ")
            else:
                yield from self.begin("result")
            self.at = at
        yield from self.add(line, record)
