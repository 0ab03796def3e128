"""Words that look like a secret, close to talk of one: "made a new token, here you go: ..."."""

import re
from collections.abc import Iterator

from capsulekit.text.secret_looks import is_like_a_password, is_long_code, is_random, stands_for_a_secret

PASSWORD_WORDS = (
    r"pass(?:word|wd|phrase|code|wort)|kennwort|wachtwoord|mot de passe|contraseña|senha|hasło|lösenord|şifre|[Пп]арол"
    r"|密[码碼]|パスワード|비밀번호"
)
HINTS = (
    *("pass", "pw", "p/w", "psk", "secret", "token", "cred", "key", "auth", "login", "connect"),
    *(
        "kennwort",
        "wachtwoord",
        "contrase",
        "senha",
        "hasło",
        "lösenord",
        "şifre",
        "арол",
        "密",
        "パスワード",
        "비밀번호",
        "api",
    ),
)
_CUE = (
    rf"(?P<password>{PASSWORD_WORDS}|(?<![a-z])(?:p/w|pwd?|psk|creds|credentials|login)(?![a-z])|pass(?=\W{{1,3}}\S{{7}})"
    r"|connect(?:ion)?\()"
    r"|(?P<secret>secret|token(?!s|iz)|密钥|api(?=\W{0,2}(?:[^\x00-\x7f]|key))"
    r"|(?:access|setup|private|license)[ _-]?key)"
    r"|(?<![a-z])(?:key|auth)(?![a-z])"
)
_WORD = r"(?a)(?<![\w!@#$%^&*+/.\\-])[\w!@#$%^&*+/.?-]{7,300}+={0,2}(?![\w(])"
_NAMES_AN_ID = r"(?i)(?:commit|sha\d*|hash|digest|checksum|fingerprint|ids?|public key|nonce|ssh-\w+)\W{1,5}(?:is )?$"
_BEFORE, _AFTER = 50, 100  # characters from the cue
_AFTER_FOR_A_CODE = 60


def nearby_secrets(text: str, lowered: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. `lowered` has its characters in the same places."""
    searched = dict.fromkeys(("password", "secret", None), 0)
    for cue in re.finditer(_CUE, lowered):
        kind = cue.lastgroup
        start, end = max(cue.start() - _BEFORE, searched[kind]), cue.end() + _AFTER
        if end - start < _BEFORE:  # cues stand close together, and the next one will cover this stretch
            continue
        searched[kind] = end
        for word in re.compile(_WORD).finditer(text, start, end + 300):
            value = word[0].rstrip(".")
            if word.start() >= end:
                break
            if _is_secret(value, kind, word.start() - cue.end()) and not _is_an_id(text, word.start()):
                yield word.start(), word.start() + len(value)


def _is_secret(value: str, kind: str | None, distance: int) -> bool:
    if value.isalpha() and len(value) < 20:
        return False
    if stands_for_a_secret(value) or re.match(r"[a-z]{2,12}[_-]\w|/|[\w-]+\.[a-z]{2,4}\b", value):  # ids and paths
        return False
    if len(value) >= 16 and is_random(value) and value.count("/") <= len(value) / 12:
        return True
    if kind == "password" and (is_random(value) or is_like_a_password(value)):
        return "/" not in value
    return kind is not None and 0 <= distance <= _AFTER_FOR_A_CODE and is_long_code(value)


def _is_an_id(text: str, start: int) -> bool:
    return bool(re.search(_NAMES_AN_ID, text[max(start - 20, 0) : start]))
