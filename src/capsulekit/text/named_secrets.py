"""Secrets that are known by a name such as "password": directly after it, or close to it if they look like one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_PASSWORD_WORDS = (
    r"pass(?:word|wd|phrase|code|wort)|kennwort|wachtwoord|mot de passe|contraseña|senha|hasło|lösenord|şifre|[Пп]арол"
    r"|密[码碼]|パスワード|비밀번호"
)
HINTS = (
    *("pass", "pw", "p/w", "psk", "secret", "token", "cred", "key", "auth", "login", "connect", "api"),
    *("kennwort", "wachtwoord", "contrase", "senha", "hasło", "lösenord", "şifre"),
    *("арол", "密", "パスワード", "비밀번호"),
)
_CUE = (
    rf"(?P<password>{_PASSWORD_WORDS}|(?<![a-z])(?:p/w|pwd?|psk|creds|credentials|login)(?![a-z])|pass(?=\W{{1,3}}\S{{7}})"
    r"|connect(?:ion)?\()"
    r"|(?P<secret>secret|token(?!s|iz)|密钥|api(?=\W{0,2}(?:[^\x00-\x7f]|key))"
    r"|(?:access|setup|private|license)[ _-]?key)"
    r"|(?<![a-z])(?:key|auth)(?![a-z])"
)
_WORD = r"(?a)(?<![\w!@#$%^&*+/.\\-])[\w!@#$%^&*+/.?-]{7,300}+={0,2}(?![\w(])"
_NAMES_AN_ID = r"(?i)(?:commit|sha\d*|hash|digest|checksum|fingerprint|ids?|public key|nonce|ssh-\w+)\W{1,5}(?:is )?$"
_BEFORE, _AFTER = 50, 100  # characters from the cue
_AFTER_FOR_A_CODE = 60

_NAME = rf"(?P<password>{_PASSWORD_WORDS}|pwd|(?:pass|pw|psk)(?![a-z]))|secret|token|credentials?|key|auth(?![a-z])"
# Such as _PROD, " for staging" or " (old)".
_QUALIFIER = r"(?P<suffix>[a-z0-9_.-]{0,30}+)(?: (?:for|of|on|to|at)(?: [\w@.'-]{1,30}+){1,4}?| \([^()\n]{1,40}\))?"
_TYPE = r"(?:: ?[\w.\[\]&| ]{1,30}?| string)(?= ?=)"
_JOINT = (
    rf"(?:{_TYPE})?[ \t]{{0,40}}+(?::=|=>|->|→|[=:：|是为は])(?!=)|>|, ?(?=[\"'])|[\"']? value="
    r"|,?\s{1,20}+\"?value\"?:|'s(?= )| (?:is now|is|was|to|ist|est|es|[-–—])(?: ?:|(?= ))|[ \t(]"
)
_GAP = r"\*{0,2}[ \t]{0,40}+(?:(?<=[:：*])(?:\r?\n){1,2}(?:```\w{0,10}\n)?[ \t]{0,40}+)?(?:\*\*)?"
_VALUE = (
    r"""\\?"(?P<double>[^"\n]{1,300}?)\\?"|'(?P<single>[^'\n]{1,300}+)'|[`“‘](?P<ticked>[^`”’\n]{1,300}+)[`”’]"""
    r"""|["']?(?P<bare>[^\s"'`]{1,300}+)"""
)
_NAMED = rf"(?P<name>{_NAME})(?={_QUALIFIER}[\"'`*\]\\]{{0,4}}?(?P<joint>{_JOINT})(?P<gap>{_GAP})(?:{_VALUE}))"

_KIND_OF_KEY = (
    r"(?:api|access|account|auth|private|secret|signing|encryption|master|license|app|admin|role|subscription)[ _-]?$"
)
_NOT_A_CREDENTIAL = (
    r"(?<![a-z])(?:public|pub|publishable|primary|foreign|cache|sort|partition|idempotency|max|min|num|next|prev|page"
    r"|cancel|eos|bos|pad|unk|sep|cls|mask|by|com|sur)[ _-]?$"
)
_ABOUT_THE_SECRET = (
    r"^(?:s|ed|ing|less|iz\w+|word\w*|board\w*|ring|chain)(?![a-z])"
    r"|(?:env|var|file|path|dir|name|ids?|ur[il]|type|count|len|length|limit|size|usage|field|policy|endpoint|expir\w+"
    r"|ttl|prompt|label|header|prefix|regex|pattern|ref|arn|error|hint|placeholder|format|version|method|mode|provider"
    r"|helper|store|_at|time|timeout|required|enabled|input|encryption|algorithm|\.[a-z]+)$"
)

_STANDS_FOR_ONE = (
    r"(?i:true|false|none|null|nil|undefined|empty|required|optional|missing|invalid|incorrect|wrong|changed|hidden"
    r"|string|str|bytes|text|varchar|password|secret|token|redacted|include|same-origin|omit|inherit|x+|your[-_ ].*)$"
    r"|\$\(|\$\{|\$(?:[A-Z_][A-Z0-9_]*+|[a-z_]++|\d)(?![\w$!@#])"  # variables, as a shell script names them
    r"|<[^<>]*+>|\{.*\}|\{\{|%[\w(]{1,30}[%)]?s?$|\*++$|\[REDACTED|\.\.\.|…|[A-Z]++(?:_[A-Z0-9]++)++$"
    r"|[a-z]++://|~?/[\w.-]++/|\./|[A-Z]:\\|[\w.-]+\.(?:json|pem|txt|ya?ml|env)$"  # places
)
_CODE = r"[&*!]?[A-Za-z_][\w.]*+(?:[(\[{<]|::)|[&*]?[A-Za-z_]\w*+(?:\.\w++)++$|[(\[{<\\=>|]"
_SIZES = frozenset(("8", "16", "32", "64", "128", "256", "384", "512"))  # as in the names of types and algorithms


class _Named(NamedTuple):
    before: str
    name: str
    is_password: bool
    joint: str  # between the name and the value, with its spaces
    value: str
    is_quoted: bool
    ends_its_line: bool


def named_secrets(text: str, lowered: str) -> Iterator[tuple[int, int]]:
    """Where each starts and ends. `lowered` has its characters in the same places."""
    reached = 0
    for found in re.finditer(_NAMED, lowered):
        if found.start() < reached or re.search(_ABOUT_THE_SECRET, found["suffix"]):
            continue
        quoting = found.lastgroup or "bare"
        start, end = found.span(quoting)
        named = _Named(
            before=text[max(found.start() - 30, 0) : found.start()],
            name=text[found.start() : found.end()],
            is_password=bool(found["password"]),
            joint=found["joint"] + found["gap"].replace("*", ""),
            value=_trimmed(text[start:end]) if quoting == "bare" else text[start:end],
            is_quoted=quoting != "bare",
            ends_its_line=text[end : end + 1] in ("", "\r", "\n"),
        )
        if named.value and _is_secret(named):
            reached = start + len(named.value)
            if len(named.value) >= 299 and (rest := re.compile(r"[^\s\"'`]*+").match(text, reached)):
                reached = rest.end()
            yield start, reached


def _trimmed(value: str) -> str:
    """Without the punctuation after it, or the next setting."""
    return re.split(r"[;&,](?=[A-Za-z_ ]{1,30}(?:=|$))|</|\\n|[，。]", value, maxsplit=1)[0].rstrip(".,;:)}*\\")


def _is_secret(named: _Named) -> bool:
    value, joint = named.value, named.joint.strip()
    if _stands_for_a_secret(value) or re.search(_NOT_A_CREDENTIAL, named.before.lower()):
        return False
    if not named.is_quoted and _is_code(value):
        return False
    if _is_random(value):
        return True
    if named.name == "KEY" and re.search("[A-Z]_$", named.before) and joint == "=" and len(value) >= 16:
        return _is_mixed(value)
    if not _is_sure(named) or ("\n" in named.joint and not _is_mixed(value)):
        return False
    is_assigned = joint.endswith(("=", "=>", "：")) or (joint.endswith(":") and (named.is_quoted or named.joint != ":"))
    is_said = joint in ("is", "is now", "'s", "was", "ist", "est", "es", ">", "是", "は")
    if value.isdigit():
        return named.is_password and len(value) >= 4 and (is_assigned or is_said)
    if _is_mixed(value) and len(value) >= (6 if named.is_password else 8):
        return is_assigned or is_said or (named.is_quoted and named.is_password)
    return _is_plain_secret(named, is_assigned=is_assigned, is_said=is_said)


def _is_plain_secret(named: _Named, *, is_assigned: bool, is_said: bool) -> bool:
    """One that reads like a word, so that its place has to leave no doubt."""
    value, joint = named.value, named.joint.strip()
    if named.is_quoted:
        is_a_parsers = named.name.lower() == "token" and joint == ":" and named.before[-1:] in ("", " ")
        is_a_message = " " in value and (value[0].isupper() or not named.is_password or value.count(" ") > 5)
        is_placed = is_assigned or (named.is_password and (is_said or joint == "to"))
        return is_placed and len(value) >= 4 and not (is_a_parsers or is_a_message)
    if named.name.lower() in value.lower() or len(value) < 4:  # password=password
        return False
    if named.joint == "=":
        return True
    if not named.is_password or not re.fullmatch(r"[\w!@#^+/-]{6,}", value):
        return False
    is_own_line = re.search(r"(?:^|\n)[\w .*-]{0,30}$", named.before) and named.ends_its_line
    return bool(is_assigned and is_own_line) or ((is_assigned or is_said) and value.count("-") >= 2)


def _is_sure(named: _Named) -> bool:
    """Whether the name by itself says that a secret follows. A `key` or a `pass` is more often something else."""
    name, before = named.name.lower(), named.before
    if name == "key":
        return bool(re.search(_KIND_OF_KEY, before.lower()))
    if name in ("pass", "pw"):
        return before.endswith(("_", "-")) and not before.endswith("--")
    return name != "auth" and not (named.name == "PWD" and not before.endswith(("_", ";")))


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
            if _looks_secret(value, kind, word.start() - cue.end()) and not _is_an_id(text, word.start()):
                yield word.start(), word.start() + len(value)


def _looks_secret(value: str, kind: str | None, distance: int) -> bool:
    if value.isalpha() and len(value) < 20:
        return False
    if _stands_for_a_secret(value) or re.match(r"[a-z]{2,12}[_-]\w|/|[\w-]+\.[a-z]{2,4}\b", value):  # ids and paths
        return False
    if len(value) >= 16 and _is_random(value) and value.count("/") <= len(value) / 12:
        return True
    if kind == "password" and (_is_random(value) or _is_like_a_password(value)):
        return "/" not in value
    return kind is not None and 0 <= distance <= _AFTER_FOR_A_CODE and _is_long_code(value)


def _is_an_id(text: str, start: int) -> bool:
    return bool(re.search(_NAMES_AN_ID, text[max(start - 20, 0) : start]))


def _stands_for_a_secret(value: str) -> bool:
    return bool(re.match(_STANDS_FOR_ONE, value))


def _is_code(value: str) -> bool:
    return bool(re.match(_CODE, value)) and not _is_random(value)


def _is_mixed(value: str) -> bool:
    """Letters, with a digit or a symbol."""
    return bool(re.search(r"[A-Za-z]", value) and re.search(r"\d|.[!@#$%^&+]", value)) and " " not in value


def _is_random(value: str) -> bool:
    """Letters of both cases and digits, in an order that no name has."""
    longest = max(re.findall(r"[A-Za-z0-9+/]+", value[:200]), key=len, default="")
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", longest)
    has_both_cases = longest not in (longest.lower(), longest.upper())
    is_choppy = len(pieces) >= len(longest) / (3 if re.search(r"\d", longest) else 2.3)
    return has_both_cases and len(longest) >= 12 and is_choppy and " " not in value


def _is_long_code(value: str) -> bool:
    """Hexadecimal or Base32, which is as likely to be a hash."""
    return bool(re.fullmatch(r"[0-9a-f]{24,}|[A-Z0-9]{16,}", value)) and _is_mixed(value)


def _is_like_a_password(value: str) -> bool:
    """As people make them up: a word or two, a number, and a capital or a symbol."""
    if not re.fullmatch(r"[\w!@#$%^&*+?-]{7,32}", value) or not re.search("[A-Za-z]{3}", value):
        return False
    numbers = re.findall(r"\d+", value)
    if re.search(r"[!@#$%^&*?]", value.strip("?*")):
        return bool(numbers) and not re.fullmatch(r"[a-z_-]*[#@]v?\d+|[@$][\w-]+", value)  # an issue, a version, a name
    has_own_number = any(len(number) > 1 and number not in _SIZES for number in numbers)
    return has_own_number and value.isalnum() and len(value) <= 22 and value not in (value.lower(), value.upper())
