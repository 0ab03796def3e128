"""Takes secrets out of text before it is stored or printed.

They are known by their shape, by the name before them, or by their look near such a name. Never by their look alone,
so commit hashes and ids stay.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from capsulekit.text.named_secrets import named_secrets
from capsulekit.text.nearby_secrets import HINTS, nearby_secrets
from capsulekit.text.secret_shapes import RULES, prefixed

MASK = "[REDACTED]"
_UUID = r"[0-9a-f-]+"


def redact(text: str) -> str:
    """The text with its secrets masked, and without the characters that a database refuses."""
    if not text or (len(text) < 16 and text.isalpha() and text.isascii()):  # one plain word, as most labels are
        return text
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    text = text.replace("\0", "")
    if "\x1b" in text:  # colours, as from grep, would split a secret from its name
        text = re.sub(r"\x1b\[[0-9;?]*+[A-Za-z]", "", text)
    lowered = text.lower()
    has = lowered.__contains__
    for hints, pattern in RULES:
        if any(map(has, hints)):
            text = re.sub(pattern, _mask, text)
    if keys := prefixed(lowered):
        text = re.sub(keys, MASK, text)
    if any(map(has, HINTS)):
        lowered = text.encode().lower().decode()  # of ASCII alone, so that each character keeps its place
        text = _masked(text, sorted((*named_secrets(text, lowered), *nearby_secrets(text, lowered))))
    return text


def redact_value(name: object, value: str) -> str:
    """The value, judged behind its name, which may be what marks it as a secret."""
    quoted = f'{name}="{value[:100]}"'
    return (
        MASK if redact(quoted).startswith(f'{name}="{MASK}') and not redact(value).startswith(MASK) else redact(value)
    )


def redact_within(value: Any) -> Any:
    """Ids are most of such data, and hold nothing to mask."""
    return within(value, lambda text: text if len(text) == 36 and re.fullmatch(_UUID, text) else redact(text))


def within(value: Any, clean: Callable[[str], str]) -> Any:
    """What JSON can hold, with every string in it cleaned."""
    if isinstance(value, dict):
        return {clean(str(key)): within(inner, clean) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [within(inner, clean) for inner in value]
    return clean(value) if isinstance(value, str) and value else value


def _mask(found: re.Match[str]) -> str:
    return (found[1] if found.re.groups else "") + MASK


def _masked(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces, place = [], 0
    for start, end in spans:
        if start >= place:
            pieces += [text[place:start], MASK]
        place = max(place, end)
    return "".join([*pieces, text[place:]])
