"""The key of an action, as it is stored."""

import re

from capsulekit.errors import BadInput
from capsulekit.store import actions
from capsulekit.store.context import Context
from capsulekit.text.lines import flatten, size
from capsulekit.text.redact import MASK, redact

MAX_KEY_BYTES = 500


def stored_key(key: str) -> str:
    """The key as it is stored: itself, unless it holds a secret, which a digest then stands for."""
    if not key.strip() or len(key) > MAX_KEY_BYTES or size(redact(key)) > MAX_KEY_BYTES:
        raise BadInput(f"a key needs 1 to {MAX_KEY_BYTES} bytes. Name the fact that must happen once: reply:4471.")
    if flatten(key) != " ".join(key.split()) or len(key.splitlines()) > 1 or key[-1] in "\r\n":
        raise BadInput(f"the key {redact(key)!r} holds a line break or a control character. Remove it.")
    if redact(key) == key:
        return key
    from hashlib import sha256

    # Not the redacted key, which would change whenever redaction learns a new pattern.
    kind = re.match("(?:[a-z]{1,20}:)?", key)
    return f"{kind and kind[0]}{MASK}#{sha256(key.encode(errors='backslashreplace')).hexdigest()[:16]}"


def key_named(context: Context, key: str) -> str:
    """The stored key. One that is stored as it is stays so, even if it has come to look like a secret."""
    stored = stored_key(key)
    return key if stored != key and key.isprintable() and actions.find(context.db, key) else stored
