"""Does any pattern that runs in a hook take more than twice as long on twice the input?

It collects the patterns of the modules that hooks load, and builds input from each one's own parts: the starts of a
match, repeated and never finished. The slowest inputs of each pattern then go through the hooks' code, in every role.
"""

import ast
import json
import re
import re._constants as op
import re._parser
import signal
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import count
from pathlib import Path

import capsulekit
from capsulekit.hooks.guards import joined_lines
from capsulekit.hooks.shell_script import Script

PACKAGE = Path(capsulekit.__file__).parent
IN_HOOKS = ("hooks", "clients", "readers", "ingest", "sessions", "ledger", "text", "wake")
SCREENING_SIZE, SIZE = 600, 80_000
LONGEST_SECONDS = 10
_CANDIDATES = "a A1\n_-./:\"'<é"


def patterns() -> set[str]:
    """The first argument of every call of `re`, and every string among a module's constants."""
    found: set[str] = set()
    for file in (file for folder in IN_HOOKS for file in (PACKAGE / folder).rglob("[!_]*.py")):
        names = vars(import_module(".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts)))
        found.update(text for name, value in names.items() if name.isupper() for text in strings_in(value))
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Call) and ast.unparse(node.func).startswith("re.") and node.args:
                with suppress(NameError):  # it is built from constants, which are taken above
                    found.update(strings_in(eval(ast.unparse(node.args[0]), dict(names))))
    return {pattern for pattern in found if set(pattern) & set("*+{") and is_pattern(pattern)}


def strings_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, tuple | list | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from strings_in(inner)


def is_pattern(text: str) -> bool:
    with suppress(re.error), warnings.catch_warnings(action="ignore"):
        return bool(re.compile(text))
    return False


def pieces(tree: re._parser.SubPattern, choice: int) -> Iterator[str]:
    """A text that matches, piece by piece. `choice` picks among alternatives."""
    for kind, value in tree:
        if kind is op.LITERAL:
            yield chr(value)
        elif kind in (op.IN, op.ANY, op.NOT_LITERAL):
            one = re._compiler.compile(re._parser.SubPattern(tree.state, [(kind, value)]))
            listed = [chr(each) for part, each in value if part is op.LITERAL] if kind is op.IN else []
            fitting = [character for character in (*_CANDIDATES, *listed) if one.match(character)] or [""]
            yield fitting[choice % len(fitting)]
        elif kind is op.BRANCH:
            yield from pieces(value[1][choice % len(value[1])], choice)
        elif kind in (op.MAX_REPEAT, op.MIN_REPEAT, op.POSSESSIVE_REPEAT):
            yield "".join(pieces(value[2], choice)) * max(value[0], 1)
        elif kind is op.SUBPATTERN or kind is op.ASSERT:
            yield from pieces(value[-1], choice)


def hostile_shapes(pattern: str) -> set[tuple[str, str]]:
    """A start, and a unit to repeat after it."""
    shapes = set()
    for choice in range(6):
        parts = list(pieces(re._parser.parse(pattern), choice))[:60]
        for end in range(1, len(parts) + 1):
            start = "".join(parts[:end])
            shapes |= {("", start), ("", start + " "), (start, parts[end - 1])}
    return {shape for shape in shapes if shape[1]}


def text_of(shape: tuple[str, str], size: int) -> str:
    return shape[0] + shape[1] * (size // len(shape[1])) + "\u00a7"


def seconds(work: Callable[[], object]) -> float:
    """Cut off after a while, since a bad pattern can run for years."""

    def stop(*_: object) -> None:
        raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, stop)
    started = time.process_time()
    with suppress(KeyboardInterrupt):
        signal.alarm(LONGEST_SECONDS)
        work()
    signal.alarm(0)
    return time.process_time() - started


def slowest_shapes(pattern: str) -> list[tuple[str, str]]:
    compiled = re.compile(pattern)
    times = {
        shape: seconds(lambda s=shape: compiled.findall(text_of(s, SCREENING_SIZE)))
        for shape in hostile_shapes(pattern)
    }
    return sorted(times, key=times.__getitem__)[-2:]


def through_hooks(workspace: capsulekit.Workspace, name: str, text: str) -> float:
    """As a request, a reply, a shell command and its output; as a text log; and as a guarded command."""
    call = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": text}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": text}
    turns = (("user", text), ("assistant", [{"type": "text", "text": text}, call]), ("user", [result]))
    records = (
        {"type": role, "sessionId": name, "uuid": f"{name}-{number}", "message": {"role": role, "content": content}}
        for number, (role, content) in enumerate(turns)
    )
    session, log = workspace.home / f"{name}.jsonl", workspace.home / f"{name}.txt"
    session.write_text("".join(json.dumps(record) + "\n" for record in records))
    log.write_text(f"User: {text}")

    def work() -> None:
        for path in (session, log):
            with suppress(capsulekit.BadInput):  # a refusal is an answer too
                workspace.handoff(path)
        Script(joined_lines(text)).claims()

    return seconds(work)


def main() -> None:
    found = patterns()
    shapes = sorted({shape for pattern in found for shape in slowest_shapes(pattern)})
    names, results = map(str, count()), []
    with tempfile.TemporaryDirectory() as folder:
        for number, shape in enumerate(shapes):
            with capsulekit.init(Path(folder, str(number))) as workspace:
                workspace.wake()
                half, whole = (
                    through_hooks(workspace, next(names), text_of(shape, size)) for size in (SIZE // 2, SIZE)
                )
            results.append((whole, whole / half, shape))
            if "-v" in sys.argv and whole > 1:
                print(f"{whole:.1f} s, {whole / half:.1f} times: {shape!r:.100}", flush=True)
    print(f"{len(found)} patterns, {len(shapes)} inputs of {SIZE // 2:,} and {SIZE:,} characters, in six places each")
    for label, (whole, ratio, shape) in (
        ("slowest", max(results)),
        (
            "steepest of those over 0.3 s",
            max((each for each in results if each[0] > 0.3), key=lambda each: each[1], default=max(results)),
        ),
    ):
        print(f"{label}: {whole:.2f} s, {ratio:.1f} times as long as half of it; {shape!r:.80}")


if __name__ == "__main__":
    main()
