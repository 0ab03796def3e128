"""What each step of a shell command does: it stays on this machine, checks the work, or may act outside."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from capsulekit.text.shell import Command, simple_commands


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Programs that are known only to read, or to work on this machine.
_LOCAL = _words(
    """: . [ [[ alias awk base64 basename bat bc break cat cc cd chmod chown clang clear cmake cmp column comm continue
    cp cut date dd declare df diff dig dirname du echo egrep exit expr export false fd fgrep file find fold free g++ gcc
    gofmt goimports grep gunzip gzip head hexdump hostname id isort javac jq kill less ln local ls lsof man md5 md5sum
    mkdir mktemp mv netstat nl nproc nslookup od open paste patch pbcopy pgrep ping pkill popd prettier printenv printf
    ps pushd pwd read readlink realpath return rev rg rm rmdir rustc rustfmt sed seq set sha1sum sha256sum shasum shift
    sleep sort source split sqlite3 ss stat strings tac tail tar tee test touch tr trap tree true type umask uname uniq
    unset unzip uptime wait wc whereis which whoami xxd xz yq zcat zip black apt apt-get brew pip pip3 venv capsule
    capsulekit apply_patch json.tool py_compile uuidgen"""
)
_CHECKS = _words(
    """pytest unittest tox nox mypy pyright ruff flake8 biome tsc jest vitest mocha playwright cypress
    rspec rubocop phpunit phpstan ctest bats pre-commit"""
)
# They run the command that follows their own options.
_WRAPPERS = _words("! { } if then elif else while until do time env sudo nice nohup timeout xargs exec npx bunx uvx")
_NO_COMMANDS = _words("for case select done fi esac function command")
INTERPRETERS = _words("sh bash zsh python node ruby perl php deno tsx ts-node")

# Build tools. What they do depends on the task that follows, perhaps after a word such as `run`.
_TASK_RUNNERS = _words(
    "make just task mise npm pnpm yarn bun cargo go uv poetry pdm hatch gradle gradlew mvn dotnet swift mix rake bundle"
)
_CHECKING_TASKS = _words("test tests check lint vet build compile typecheck clippy verify ci e2e spec")
_LOCAL_TASKS = _words(
    "fmt format fix clean install i add remove sync lock update mod get tool generate doc docs dev init env venv pip "
    "bench coverage tasks trust pack audit outdated"
)

_LEAVES_GIT = _words("push commit cherry-pick revert send-email svn p4")
_READING_VERBS = _words(
    """get list ls read search find fetch describe show view status log logs diff info inspect explain help version
    count lookup retrieve browse preview ps images top cat checks checkout clone download pull validate plan whoami
    resolve snapshot screenshot watch build"""
)
_CHANGES_NOTHING = ("--dry-run", "--dryrun", "--help", "--version")
_SENDS_DATA = ("-d", "--data", "--json", "-F", "--form", "-T", "--upload-file", "--mail-rcpt", "--post-")
_REACHES_OUT = r"(?i)requests|urllib|https?\b|smtp|socket|fetch\(|subprocess|system\(|boto|psycopg|client"
_MOST_NESTING = 3


class Effect(Enum):
    LOCAL = auto()
    CHECK = auto()
    OUTWARD = auto()
    UNKNOWN = auto()  # a script or program of which we know nothing


class Step(NamedTuple):
    effect: Effect
    words: tuple[str, ...]  # from the program on, without redirections
    written: tuple[str, ...] = ()  # the files that it fills
    gives_status: bool = True  # the script succeeds only if it did, unlike a step before `|`, `;` or `&`
    source: str = ""  # as it was written, with the variables that were set for it

    @property
    def check(self) -> str:
        """Its program, or for a build tool its task, so that a rerun with other arguments is known."""
        program = _program(self.words[0])
        verbs = [verb for verb in _leading_verbs(list(self.words[1:])) if verb != "run"]
        return verbs[0] if verbs and program in _TASK_RUNNERS | INTERPRETERS else program


@lru_cache(maxsize=8)
def steps_of(command: str, depth: int = 0) -> tuple[Step, ...]:
    return tuple(_steps(_with_texts_inline(command).replace("\\\n", " "), depth))


def is_reading_verb(word: str) -> bool:
    return word.partition("-")[0].lower() in _READING_VERBS


def _with_texts_inline(command: str) -> str:
    """A long message is often passed as "$(cat <<EOF ... EOF)", and its own quotation marks would end that word."""
    first, *rest = re.split(r"""\$\(cat <<-? ?['"]?(\w{1,20})['"]?\n""", command)
    for mark, following in zip(rest[::2], rest[1::2], strict=True):
        text, _, after = following.partition(f"\n{mark}\n")
        first += text.replace('"', "'").replace("\\", "") + after.lstrip().removeprefix(")")
    return first


def _steps(script: str, depth: int) -> Iterator[Step]:
    is_in_backticks = False
    commands = simple_commands(script)
    hiding = list(_hiding(commands))
    first_with_status = len(commands) if script.rstrip().endswith("&") else max(hiding, default=0)
    for place, command in enumerate(commands):
        gives_status = place >= first_with_status
        is_in_backticks = command.after == "`" and not is_in_backticks
        if command.after == ")" or (command.after == "`" and not is_in_backticks):  # more arguments of an earlier one
            continue
        given, written = _without_redirections([(script[word.start], word.text) for word in command.words])
        words = _unwrapped(given)
        if not words or words[0] in _NO_COMMANDS:
            continue
        program = _program(words[0])
        if program in ("sh", "bash", "zsh") and len(words) > 2 and words[1] in ("-c", "-lc") and depth < _MOST_NESTING:
            for step in steps_of(words[2], depth + 1):
                yield step._replace(gives_status=gives_status and step.gives_status)
            continue
        files = [word for word in words[1:] if word[0] != "-"] if program == "tee" else written
        source = script[command.words[0].start : command.words[-1].end]
        filled = files if program in ("cat", "echo", "printf", "tee") else []
        yield Step(_effect(words, source), tuple(words), tuple(filled), gives_status, source)


def _hiding(commands: list[Command]) -> Iterator[int]:
    """The places of those that run, and may succeed, though the one before has failed."""
    options, before = "", ""
    for place, (after, words) in enumerate(commands):
        line = " ".join(word.text for word in words)
        stops_at_errors = after in (";", "\n") and before != "&&" and re.search(r" -[a-z]*e|errexit", options)
        passes_it_on = (after == "|" and "pipefail" in options) or (after == "||" and re.match("exit [1-9]", line))
        if not (after in ("&&", "(", ")", "`") or stops_at_errors or passes_it_on):
            yield place
        options, before = line if line.startswith("set ") else options, after


def _without_redirections(words: list[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """The other words, and the files that standard output goes to. Each word comes with its first character."""
    kept, written, rest = [], [], iter(words)
    for first, word in rest:
        if first not in "'\"" and (redirection := re.match(r"[\d&]?[<>]{1,3}-?&?", word)):
            target = word[redirection.end() :] or next(rest, ("", ""))[1]
            written += [target] if redirection[0] in (">", ">>") else []
        elif word:
            kept.append(word)
    return kept, written


def _unwrapped(words: list[str]) -> list[str]:
    """From the program that does the work."""
    place = 0
    while place < len(words):
        word, following = words[place], words[place + 1 : place + 2]
        if (word in ("uv", "poetry", "pdm", "hatch") and following == ["run"]) or following in (["exec"], ["-m"]):
            if _program(word) not in _TASK_RUNNERS | INTERPRETERS:
                break
            place += 1
        elif not (word in _WRAPPERS or re.match(r"\w+=|-|\d+[smh]?$|\{\}$", word)):
            break
        place += 1
    return words[place:]


def _effect(words: list[str], source: str) -> Effect:
    program, arguments = _program(words[0]), words[1:]
    verbs = _leading_verbs(arguments)
    if program in _LOCAL or any(word.startswith(_CHANGES_NOTHING) and "=false" not in word for word in words):
        return Effect.LOCAL
    if program in _CHECKS:
        return Effect.LOCAL if "format" in verbs else Effect.CHECK
    if program == "git":
        return Effect.OUTWARD if verbs[:1] and verbs[0] in _LEAVES_GIT else Effect.LOCAL
    if program in ("curl", "wget") or (program in ("gh", "glab") and verbs[:1] == ["api"]):
        return Effect.OUTWARD if _is_writing_request(program, arguments) else Effect.LOCAL
    if program in _TASK_RUNNERS:
        return _of_task([verb for verb in verbs if verb != "run"])
    if program in INTERPRETERS and (not arguments or arguments[0] in ("-", "-c", "-e", "-p", "-pe", "-pi", "-i")):
        return Effect.UNKNOWN if re.search(_REACHES_OUT, source) else Effect.LOCAL
    if any(map(is_reading_verb, verbs)):
        return Effect.LOCAL
    if _names_a_check(verbs[0] if program in INTERPRETERS and verbs else program):
        return Effect.CHECK
    return Effect.OUTWARD if program in ("gh", "glab") else Effect.UNKNOWN


def _of_task(verbs: list[str]) -> Effect:
    parts = set(re.split(r"[-_:]", verbs[0])) if verbs else {"build"}
    if parts & {"deploy", "publish", "release"} or {"deploy", "publish"} & set(verbs):
        return Effect.OUTWARD
    if parts & _CHECKING_TASKS or parts & _CHECKS:
        return Effect.CHECK
    is_local = parts & _LOCAL_TASKS or any(map(is_reading_verb, verbs[:2]))
    return Effect.LOCAL if is_local else Effect.UNKNOWN


def _is_writing_request(program: str, arguments: list[str]) -> bool:
    line = " ".join(arguments)
    if "graphql" in arguments:
        return "mutation" in line
    if method := re.search(r"(?:^| )(?:-[a-zA-Z]{0,4}X|--request|--method)[ =]?([A-Za-z]+)", line):
        return method[1].upper() not in ("GET", "HEAD")
    flags = ("-f", "-F", "--field", "--raw-field", "--input") if program in ("gh", "glab") else _SENDS_DATA
    return "-G" not in arguments and any(word.startswith(flags) for word in arguments)


def _names_a_check(script: str) -> bool:
    name = r"(?:run[-_])?(?:tests?(?:_\w+)?|[\w-]*(?:lint|check)(?:er|-cli\d?)?)(?:\.\w+)?"
    return bool(re.fullmatch(name, script.rpartition("/")[2][:100]))


def _leading_verbs(arguments: list[str]) -> list[str]:
    """The first few that are neither an option nor, as far as can be told, its value."""
    pairs = zip(["", *arguments], arguments, strict=False)
    is_value = [before[:1] == "-" and "=" not in before and not before.startswith("--no-") for before, _ in pairs]
    return [word for word, skip in zip(arguments, is_value, strict=True) if not skip and word[0] != "-"][:3]


def _program(word: str) -> str:
    name = word.rpartition("/")[2]
    return "python" if name.startswith("python") else name
