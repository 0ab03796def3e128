"""What a text is indexed under. Done here and not by the database, so that every store finds the same."""

import re
import threading
from unicodedata import normalize

import snowballstemmer

from capsulekit.text.prose import CJK, content_words

_TOKEN = rf"[^\W{CJK}]+(?:[-./:@][^\W{CJK}]+)*"
_HASH = r"(?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,64}"
_IDENTIFIER = (
    r"\d{3}|\d[-./:]\d+[-./:]\d|[^\W\d]{2}-?\d|\w_\w|\w\w\.[a-z]{1,4}$|^[a-z]{2,}[A-Z]|[a-z][A-Z][a-z]+[A-Z]|\w@\w"
)
_ORDINARY = r"(?:19|20)\d\ds?|\d+(?:st|nd|rd|th)|\d{4}-\d\d-\d\d.*|[a-z]+-(?:19|20)\d\d"
_LONGEST = 60
_local = threading.local()  # a stemmer keeps state


def terms_in(text: str) -> list[str]:
    """Stems in order. A name in camelCase or snake_case counts whole and in parts; CJK, in pairs and singly."""
    text = plain(text)
    joined = re.findall(r"\b(?:[a-z\d]+|[A-Z]+[a-z\d]+)[A-Z_]\w+", text)
    parts = re.sub(r"_|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", " ".join(joined))
    words = [word.strip("_")[:_LONGEST] for word in content_words(f"{text} {parts}") if word.strip("_")]
    return stems(words) + ([] if text.isascii() else re.findall(f"[{CJK}]", text))  # slow to compile


def stems(words: list[str]) -> list[str]:
    if not hasattr(_local, "stemmer"):
        _local.stemmer = snowballstemmer.stemmer("english")
    stemmed: list[str] = _local.stemmer.stemWords(words)
    return stemmed


def identifiers_in(text: str, *, with_parts: bool) -> dict[str, str]:
    """Ticket numbers, hashes, file and function names: each one's term, and how it was written.

    These terms start with an underscore, so they match nothing but the same identifier.
    """
    found: dict[str, str] = {}
    for token in dict.fromkeys(re.findall(_TOKEN, plain(text))):
        if token.isalpha() and (token[1:].islower() or len(token) == 1):
            continue
        pieces = [token] if re.fullmatch(r"[\d./:-]+", token) and token.count(":") != 1 else re.split("[/:]", token)
        for piece in [*pieces, *(re.split(r"[-./:@]", token) if with_parts else ())]:
            if re.fullmatch(_HASH, piece.lower()):
                found.setdefault(f"_{piece[:7].lower()}", piece)  # hashes are quoted at any length
            elif re.search(_IDENTIFIER, piece[:200]) and not re.fullmatch(_ORDINARY, piece):
                found.setdefault("_" + re.sub(r"\W", "_", piece.lower())[:_LONGEST], piece)
    return found


def plain(text: str) -> str:
    """Without accents on Latin letters, and without the commas inside numbers."""
    if not text.isascii():
        text = re.sub("[\u00c0-\u024f]", lambda letter: normalize("NFD", letter[0])[0], normalize("NFKC", text))
        text = text.replace("’", "'")
    return re.sub(r"(?<=\d),(?=\d{3}\b)", "", text) if "," in text else text
