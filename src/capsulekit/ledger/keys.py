"""The key of an action, as it is stored."""

import os
import re
from contextlib import suppress

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.ledger.calls import MAX_KEY_BYTES
from capsulekit.store import actions
from capsulekit.text.lines import flatten, size
from capsulekit.text.markers import without_private
from capsulekit.text.redact import MASK, redact


def stored_key(key: str) -> str:
    """The key as it is stored: itself, unless it holds a secret, which a digest then stands for."""
    if not key.strip() or len(key) > MAX_KEY_BYTES or size(redact(key)) > MAX_KEY_BYTES:
        raise BadInput(f"a key needs 1 to {MAX_KEY_BYTES} bytes. Name the fact that must happen once: reply:4471.")
    if flatten(key) != " ".join(key.split()) or len(key.splitlines()) > 1 or key[-1] in "\r\n":
        raise BadInput(f"the key {redact(key)!r} holds a line break or a control character. Remove it.")
    return key if redact(without_private(key)) == key else masked_key(key)


def masked_key(key: str) -> str:
    """Not the redacted key, which would change whenever redaction learns a new pattern."""
    from hashlib import sha256

    return f"{_masked_start(key)}{sha256(key.encode(errors='backslashreplace')).hexdigest()[:16]}"


def key_named(context: Context, given: str) -> str:
    """The stored key. One that is stored stays as it is, though what counts as a secret has changed since."""
    db, key = context.db, _whatever_the_locale(given)
    is_unicode = key.isascii() or not re.search("[\ud800-\udfff]", key)
    if is_unicode and "\0" not in key and len(key) <= MAX_KEY_BYTES and actions.find(db, key):
        return key
    stored = stored_key(key)
    if actions.has_key_from(db, _masked_start(key)):
        undecoded = key.encode(errors="replace").decode("ascii", "surrogateescape")  # as 0.1 saw it in the C locale
        for masked in map(masked_key, (key, undecoded)):
            if actions.find(db, masked):
                return masked
    return stored


def _masked_start(key: str) -> str:
    kind = re.match("(?:[a-z]{1,20}:)?", key)
    return f"{kind and kind[0]}{MASK}#"


def _whatever_the_locale(key: str) -> str:
    """A locale that is not UTF-8 makes other characters of the same bytes in an argument or a file's name."""
    with suppress(UnicodeError):
        return os.fsencode(key).decode()
    return key
