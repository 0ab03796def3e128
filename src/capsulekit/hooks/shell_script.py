"""Where a shell command uses the ledger itself, with `capsule once` or `capsule ledger claim`.

What it cannot follow counts as not protected.
"""

from bisect import bisect_right
from enum import Enum, auto
from typing import NamedTuple

from capsulekit.text.shell import Command, Word, simple_commands

_TAKES_A_VALUE = ("--home", "--agent", "--check", "--every", "--lease")
_ONLY_PRINTS = ("echo", "printf", "true", "exit", "cat", "head", "tail", "grep", "jq")
_MOST_NESTING = 3


class Protection(Enum):
    NONE = auto()
    NO_ACTION = auto()  # the place is among our own command's arguments
    CLAIMED = auto()  # it runs only if the command's own claim of the key is granted
    UNSURE = auto()  # the command claims the key, and the place may run all the same


class Claim(NamedTuple):
    """A `capsule ledger claim`."""

    key: str
    may_have_acted: bool  # something follows it that does more than print
    is_last: bool  # so the command's exit status is its own


class _Step(NamedTuple):
    verb: str  # once, claim, or another step of the ledger
    key: str
    start: int
    own_end: int  # of our own arguments


class Script:
    def __init__(self, text: str, depth: int = 0) -> None:
        self._text, self._depth = text, depth
        self._commands = simple_commands(text)
        self._starts = [command.words[0].start for command in self._commands]
        self._steps = [_step(command) for command in self._commands]
        self._named = {step.key for step in self._steps if step and step.verb in ("once", "claim")}
        self._inner: dict[int, Script] = {}
        self._chains: list[int] = []  # for each command, the first of those that && joins it to
        self._claimed_at: dict[tuple[int, str], int] = {}  # by chain and key
        for number, (command, step) in enumerate(zip(self._commands, self._steps, strict=True)):
            is_piped_claim = command.after == "|" and number and self._steps[number - 1]  # its status is lost
            is_joined = number and command.after in ("&&", "|") and not is_piped_claim
            self._chains.append(self._chains[-1] if is_joined else number)
            if step and step.verb == "claim" and command.after != "||" and command.words[0].text != "!":
                self._claimed_at.setdefault((self._chains[-1], step.key), number)

    def protection(self, key: str, place: int) -> Protection:
        number = bisect_right(self._starts, place) - 1
        if number < 0:
            return Protection.NONE
        words, step = self._commands[number].words, self._steps[number]
        word = words[bisect_right(words, place, key=lambda word: word.start) - 1]
        if step and step.start <= place < word.end and not _is_substituted(self._text[word.start : place]):
            if place < step.own_end:
                return Protection.NO_ACTION
            if (step.verb, step.key) == ("once", key):
                return Protection.CLAIMED
        if self._claimed_at.get((self._chains[number], key), number) < number:
            return Protection.CLAIMED
        if key in self._named:
            return Protection.UNSURE
        inner = self._script_in(word)
        return inner.protection(key, place - word.start - 1) if inner else Protection.NONE

    def claims(self) -> list[Claim]:
        found: list[Claim] = []
        may_act = False
        for number in reversed(range(len(self._commands))):
            command, step = self._commands[number], self._steps[number]
            if step and step.verb == "claim":
                is_last = number == len(self._commands) - 1 and command.after != "||"
                found.append(Claim(step.key, may_act, is_last))
            elif command.words[0].text not in _ONLY_PRINTS:
                for inner in filter(None, map(self._script_in, command.words)):
                    found += [Claim(each.key, may_act or each.may_have_acted, False) for each in inner.claims()]
                may_act = True
        return found

    def _script_in(self, word: Word) -> "Script | None":
        """As after `sh -c`. Each character keeps its place."""
        if word.start not in self._inner:
            if self._text[word.start] not in "'\"" or "capsule" not in word.text or self._depth == _MOST_NESTING:
                return None
            text = self._text[word.start + 1 : word.end - 1].replace('\\"', ' "')
            self._inner[word.start] = Script(text, self._depth + 1)
        return self._inner[word.start]


def _step(command: Command) -> _Step | None:
    words = iter(command.words)
    programs = (word for word in words if word.text.rpartition("/")[2] in ("capsule", "capsulekit"))
    program = next(programs, None)
    if program is None:
        return None
    plain: list[str] = []
    own_end = command.words[-1].end
    for word in words:
        if word.text == "--" and plain[:1] == ["once"]:
            own_end = word.end
            break
        if word.text in _TAKES_A_VALUE:
            next(words, None)
        elif not word.text.startswith("--"):
            plain.append(word.text.strip())
    match plain:
        case ["once", key, *_]:
            return _Step("once", key, program.start, own_end)
        case ["ledger", verb, key, *_]:
            return _Step(verb, key, program.start, own_end)
    return None


def _is_substituted(start_of_word: str) -> bool:
    """Whether the word goes on inside `$(...)`, which the shell runs before the command that it is given to."""
    if start_of_word.startswith("'") and start_of_word.count("'") == 1:
        return False
    return start_of_word.rfind("$(") > start_of_word.rfind(")") or start_of_word.count("`") % 2 == 1
