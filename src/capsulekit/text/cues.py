"""Cues: the commands, files, names and errors at which a memory is due.

A found cue is a short string. A memory and a step of the agent each give a set of them, and the memory is due when the
two meet. A stated cue is the start of a command or a path pattern, which its writer chose.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import islice, pairwise
from typing import NamedTuple

# An agent runs these in every session, whatever it is doing.
_EVERYDAY = r"cd|ls|cat|echo|printf|head|tail|grep|rg|find|sed|awk|wc|pwd|sort|cut|tr|true|test|which|sleep|mkdir|jq"
_EVERYDAY_OF_GIT = ("status", "diff", "log", "show", "branch", "add", "rev-parse", "remote")
_PATH = (
    r"(?a)(?<![\w/.:@-])(?:\.?(?:[\w.@-]*\w(?:/[\w.@*-]*)+(?:(?u:[\w/-]{1,80})\.[a-z]{1,5}\b)?"
    r"|[\w-]{2,}(?:\.[\w-]+)*\.[a-z]\w{0,5}\b)|\.[a-z]{3,}\b|[A-Z][a-z]+file\b)"
    r"|(?<![^\s`])(?u:\w{1,30}/[\w/-]{1,80})\.[a-z]{1,5}\b"
)
_NAME = r"(?a)\b(?:[A-Za-z]+[a-z][A-Z]\w+|[A-Za-z]\w*_\w+|[a-z]{3,}(?=\(\)))"
_VARIES = r"""^(?:\w+: )+|'[^']*'|"[^"]*"|`[^`]*`|(?<!\S)\S*[/\d]\S*"""  # in an error, from one time to the next
_MOST_READ, _LONGEST_SCRIPT = 8000, 200_000  # characters


class Deed(NamedTuple):
    """One tool call, in terms that fit every client."""

    tool: str
    command: str = ""
    files: Sequence[str] = ()  # from the project's root, where they are in it
    is_edit: bool = False
    text: str = ""  # that it writes or searches for
    error: str = ""
    output: str = ""  # of a command, whose status a pipe may hide

    def __str__(self) -> str:
        return f"{self.tool} {self.command or ' '.join(self.files)}{self.error and f', which failed: {self.error}'}"


def cues_of_deed(deed: Deed) -> set[str]:
    cues = {f"name {name}" for name in (deed.tool, *names_in(f"{deed.command} {deed.text} {deed.error}"))}
    for words in _commands(deed.command):
        plain = [word for word in words if word[0] != "-"]
        if not _is_everyday(plain):
            cues |= {f"run {plain[0]}", f"file {plain[0]}", *(f"run {plain[0]} {word}" for word in plain[1:3])}
            # A stem, as a rule's words are kept, may lack the last letter.
            cues |= {f"verb {form}" for word in plain[1:3] if word.isalpha() for form in (word, word[:-1])}
    for parts in (path.strip("/").split("/") for path in _files_of(deed)):
        cues |= {f"file {each}" for each in (*parts, *map("/".join, pairwise(parts)))}
        cues.add(f"name {parts[-1].partition('.')[0]}")
    return cues | cues_of_error(deed.error or deed.output)


def cues_of_statement(text: str) -> set[str]:
    """What a memory's own words name. Any two plain words may be a program and its task."""
    cues = {*map(cue_of_file, paths_in(text)), *(f"name {name}" for name in names_in(text))}
    for code in re.findall(r"`([^`]+)`", text):
        cues |= {f"run {words[0]}" for words in _commands(code) if words[0] != "git"}
    words = re.findall(r"(?a)[\w./-]*\w|[^\w\s`]", text)
    return cues | {
        f"run {pair}" for pair in map(" ".join, pairwise(words)) if re.fullmatch(r"[a-z]+ [a-z][\w:-]+", pair)
    }


def cue_of_file(path: str) -> str:
    """Its last two parts, since a memory seldom gives the whole path."""
    parts = [part for part in path.rstrip(".").split("/") if part.strip(".") and "*" not in part]
    return "file " + "/".join(parts[-2:])


def cues_of_error(output: str) -> set[str]:
    ends = output if len(output) < _MOST_READ else f"{output[: _MOST_READ // 2]}\n{output[-_MOST_READ // 2 :]}"
    return {f"error {' '.join(words[:8]).lower()}" for line in ends.splitlines() if (words := _telling(line[:300]))}


def _telling(line: str) -> list[str]:
    """The words by which an error is known again. A short one with a label needs those that vary too."""
    for text in (re.sub(_VARIES, " ", line), line if re.match(r"\w+: ", line) else ""):
        words = re.findall(r"[^\W\d_]{2,}", text)
        if len(words) >= 4 or sum(len(word) for word in words if word >= "\u3040") >= 8:  # such scripts have no spaces
            return words
    return []


def paths_in(text: str) -> list[str]:
    return re.findall(_PATH, text[:_MOST_READ])


def names_in(text: str) -> list[str]:
    """Those in camelCase or snake_case."""
    return re.findall(_NAME, text[:_MOST_READ]) if text.strip() else []


def runs(deed: Deed, stated: str) -> bool:
    """Whether one of its commands starts that way. An option may stand anywhere, and may or may not take a value."""
    starts = (each.removeprefix("$ ").rstrip("*: ") for each in _readings(stated))
    for wanted in (words for start in starts for words in islice(_commands(start), 1)):
        plain, options = [word.lower() for word in wanted if word[0] != "-"], {w for w in wanted if w[0] == "-"}
        for words in _commands(deed.command):
            without_options = [word.lower() for word in words if word[0] != "-"]
            without_values = [word.lower() for last, word in pairwise((" ", *words)) if "-" not in last[0] + word[0]]
            if options <= {*words} and plain in (without_options[: len(plain)], without_values[: len(plain)]):
                return True
    return False


def touches(deed: Deed, stated: str) -> bool:
    """Whether one of its files matches that pattern, at any depth, or lies in a folder that does."""
    written = _readings(stated.lower().replace("\\", "/").replace("**/", ""))
    patterns = [each.strip().removeprefix("./").strip("/") for each in written if any(map(str.isalnum, each))]
    patterns += [each.replace("[", "[[]") for each in patterns if "[" in each]  # a folder may be called [id]
    return any(fnmatchcase(f"/{path.lower()}/", f"*/{each}/*") for path in _files_of(deed) for each in patterns)


def _readings(stated: str) -> list[str]:
    """Each of several. "When" invites a verb, as in "when editing a.py", though a program may be called so too."""
    written = re.split(r", | or |[`“”‘’]", stated)
    return [*written, *(found[1] for each in written if (found := re.fullmatch(r"[a-z]{3,}ing ([^-].*)", each)))]


def _files_of(deed: Deed) -> Iterable[str]:
    """Some clients read files through their shell."""
    arguments = (word for words in _commands(deed.command) for word in words[1:20] if " " not in word)
    return (*deed.files, *(path for word in arguments if "." in word for path in paths_in(word.lstrip("./"))))


def _commands(script: str) -> Iterator[list[str]]:
    """From the program's own name on. A script that an interpreter runs counts as a program too."""
    if script:
        from capsulekit.text.shell_steps import INTERPRETERS, steps_of

        for step in steps_of(script[:_LONGEST_SCRIPT]):
            words = step.words
            runs_a_script = words[0].rpartition("/")[2].rstrip("3") in INTERPRETERS and "." in "".join(words[1:2])
            for program, *arguments in (words, words[1:]) if runs_a_script else (words,):
                yield [program.rpartition("/")[2].lstrip("-") or "/", *arguments]


def _is_everyday(words: Sequence[str]) -> bool:
    return bool(re.fullmatch(_EVERYDAY, words[0])) or (words[0] == "git" and (*words, "log")[1] in _EVERYDAY_OF_GIT)
