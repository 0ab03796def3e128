"""What a word looks like: a secret, or something that stands where one could."""

import re

_STANDS_FOR_ONE = (
    r"(?i:true|false|none|null|nil|undefined|empty|required|optional|missing|invalid|incorrect|wrong|changed|hidden"
    r"|string|str|bytes|text|varchar|password|secret|token|redacted|include|same-origin|omit|inherit|x+|your[-_ ].*)$"
    r"|\$\(|\$\{|\$(?:[A-Z_][A-Z0-9_]*+|[a-z_][A-Za-z_]*+|\d)(?![\w$!@#])"  # variables
    r"|<[^<>]*+>|\{.*\}|\{\{|%[\w(]{1,30}[%)]?s?$|\*++$|\[REDACTED|\.\.\.|…|[A-Z]++(?:_[A-Z0-9]++)++$"
    r"|[a-z]++://|~?/[\w.-]++/|\./|[A-Z]:\\|[\w.-]+\.(?:json|pem|txt|ya?ml|env)$"  # places
)
_CODE = r"[&*!]?[A-Za-z_][\w.]*+(?:[(\[{<]|::)|[&*]?[A-Za-z_]\w*+(?:\.\w++)++$|[(\[{<\\=>|]"
_SIZES = frozenset(("8", "16", "32", "64", "128", "256", "384", "512"))  # as in the names of types and algorithms


def stands_for_a_secret(value: str) -> bool:
    return bool(re.match(_STANDS_FOR_ONE, value))


def is_code(value: str) -> bool:
    return bool(re.match(_CODE, value)) and not is_random(value)


def is_mixed(value: str) -> bool:
    """Letters, with a digit or a symbol."""
    return bool(re.search(r"[A-Za-z]", value) and re.search(r"\d|.[!@#$%^&+]", value)) and " " not in value


def is_random(value: str) -> bool:
    """Letters of both cases and digits, in an order that no name has."""
    longest = max(re.findall(r"[A-Za-z0-9+/]+", value[:200]), key=len, default="")
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", longest)
    has_both_cases = longest not in (longest.lower(), longest.upper())
    is_choppy = len(pieces) >= len(longest) / (3 if re.search(r"\d", longest) else 2.3)
    return has_both_cases and len(longest) >= 12 and is_choppy and " " not in value


def is_long_code(value: str) -> bool:
    """Hexadecimal or Base32, which is as likely to be a hash."""
    return bool(re.fullmatch(r"[0-9a-f]{24,}|[A-Z0-9]{16,}", value)) and is_mixed(value)


def is_like_a_password(value: str) -> bool:
    """As people make them up: a word or two, a number, and a capital or a symbol."""
    if not re.fullmatch(r"[\w!@#$%^&*+?-]{7,32}", value) or not re.search("[A-Za-z]{3}", value):
        return False
    numbers = re.findall(r"\d+", value)
    if re.search(r"[!@#$%^&*?]", value.strip("?*")):
        return bool(numbers) and not re.fullmatch(r"[a-z_-]*[#@]v?\d+|[@$][\w-]+", value)  # an issue, a version, a name
    has_own_number = any(len(number) > 1 and number not in _SIZES for number in numbers)
    return has_own_number and value.isalnum() and len(value) <= 22 and value not in (value.lower(), value.upper())
