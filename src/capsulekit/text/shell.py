"""A shell script as its simple commands. This reads the shell's quoting and its operators, and no more."""

import re
from typing import NamedTuple

_QUOTED = r"""'[^']*+'?|"(?:\\.|[^"\\])*+"?|\\.?"""
_TOKEN = rf"""(?s)(?P<comment>#[^\n]*+)|(?P<word>(?:{_QUOTED}|[<>]&|&>|[^\s;&|()`'"\\])++)|&&|\|\||[;&|()`\n]"""


class Word(NamedTuple):
    start: int
    end: int
    text: str  # without its quoting


class Command(NamedTuple):
    after: str  # the operator before it
    words: list[Word]


def simple_commands(text: str) -> list[Command]:
    commands: list[Command] = []
    operator: str | None = ";"
    place, tokens, document_end = 0, re.compile(_TOKEN), None
    while token := tokens.search(text, place):
        place = token.end()
        if token["word"]:
            if operator:
                commands.append(Command(operator, []))
            words, operator = commands[-1].words, None
            words.append(Word(token.start(), place, re.sub(f"(?s){_QUOTED}", _unquoted, token[0])))
            is_apart = len(words) > 1 and words[-2].text in ("<<", "<<-")
            if here := re.fullmatch(r"(\w+)" if is_apart else r"<<-?(\w+)", words[-1].text):
                document_end = here[1]
        elif token[0] == "\n" and document_end:  # a here-document is one more word of its command
            last_line = re.compile(rf"(?m)^\t*+{document_end}$").search(text, place)
            place = last_line.end() if last_line else len(text)
            commands[-1].words.append(Word(token.start(), place, ""))
            document_end = None
        elif not token["comment"] and not (token[0] == "\n" and operator):
            operator = token[0]
    return commands


def _unquoted(quoted: re.Match[str]) -> str:
    return quoted[0][1:] if quoted[0][0] == "\\" else quoted[0][1:].removesuffix(quoted[0][0])
