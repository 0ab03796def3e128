"""What a distiller gives back, and the circumstances that its text states."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from capsulekit.memory.distilling.paragraphs import NAME_IN_CODE
from capsulekit.store.messages import MessageRow

_NAME = r"[A-ZÀ-Þ][a-zß-ž]+"
_PLACE = rf"\b(?i:in|at|off|near) (?:the )?({_NAME}(?: (?:of )?{_NAME}){{0,2}})\b(?!'s)"
_NOT_A_PLACE = (
    r"(?:Jan|Febr)uary|March|April|May|June|July|August|(?:Septem|Octo|Novem|Decem)ber|\w+day|Christmas|Easter"
)
_ANGLE = r"\d{1,3}(?:\.\d+)?(?:[°º ] ?(?:\d\d?(?:\.\d+)?['′ ]? ?(?:\d\d?(?:\.\d+)?[\"″]? ?)?)?)?"
_COORDINATES = rf"(?<![\w.])(?:{_ANGLE}[NS]\b[,/ ]{{0,3}}{_ANGLE}[EW]\b|-?\d\d?\.\d{{3,8}}, ?-?\d{{1,3}}\.\d{{3,8}})"
_EVENT = (
    r"\b[Dd]uring (?:the|our|my|a) ((?:[a-z]+ ){0,2}?[a-z]+)(?=[,.;]|$| (?:we|[iI]|the|when|and|at|in|on|off|near)\b)"
)
_LABELLED = r"(?im)(?:^|[.;] )\W{0,4}(location|event|topic)\W{0,4}: *((?:[^\n.;]|\.(?=\d)){1,80})"


class Statement(NamedTuple):
    message: MessageRow
    essence: str
    trajectory: str
    importance: float
    facts: Mapping[str, str]


def circumstances(row: MessageRow, statement: str) -> dict[str, str]:
    """Only what the text states. An entry of a log is about one moment, so all of it counts."""
    facts = {"topic": row.title} if row.title else {}
    if row.role != "assistant":
        text = f"{statement} {row.text[:2000]}" if row.role == "log" and not row.speaker else statement
        names = () if re.search(NAME_IN_CODE, statement) else re.findall(_PLACE, text)
        place = [name for name in names if not re.match(_NOT_A_PLACE, name)][:1] + re.findall(_COORDINATES, text)[:1]
        stated = {"location": ", ".join(place), "event": "".join(re.findall(_EVENT, text)[:1])}
        facts |= {name: value for name, value in stated.items() if value}
    return facts | {name.lower(): value.strip("* ") for name, value in re.findall(_LABELLED, row.text[:2000])}
