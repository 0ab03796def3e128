"""Coverage-guided fuzzing of our readers: fuzz.py transcript|import|config [libFuzzer's options].

A reader may refuse its input with `BadInput`. Any other exception is a fault, and so is a store that then cannot wake.
"""

import json
import pkgutil
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import capsulekit  # it loads its modules on first use, so atheris can still instrument them
from capsulekit.config.parsing import parse

ROOT = Path(__file__).resolve().parent.parent
ODD_VALUES = (
    None,
    True,
    -1,
    0,
    2**70,
    1e308,
    "",
    "\0",
    "\ud800",
    "a\n## b",
    "9999-99-99",
    "0001-01-01",
    "é" * 2000,
    [],
    {},
    [[]],
    {"": None},
    [None],
)


def seeds(target: str) -> Iterator[bytes]:
    if target == "config":
        yield (ROOT / "examples/support/capsule.toml").read_bytes()
        for page in sorted((ROOT / "docs").glob("*.md")):
            yield from (part.partition(b"```")[0] for part in page.read_bytes().split(b"```toml\n")[1:])
    elif target == "import":
        yield (ROOT / "tests/releases/0.1.0/export.jsonl").read_bytes()
        yield b'[{"capsule_id": 7, "essence": "A", "context": {"date": "2 May 2026"}, "transcript_ref": "a#1"}]'
    else:
        for path in sorted((ROOT / "tests/data").rglob("*-*.jsonl")):
            first, *rest = (line for line in path.read_bytes().splitlines(keepends=True) if len(line) < 3000)
            yield from (b"".join([first, *rest[start : start + 12]]) for start in range(0, len(rest), 12))
        yield (ROOT / "examples/ships_log/stormy_night.md").read_bytes()
        call = {"id": "1", "function": {"name": "send", "arguments": "{}"}}
        said = {
            "role": "user",
            "name": "A",
            "content": "I decided it.",
            "timestamp": "2026-03-02",
            "tool_calls": [call],
        }
        turn = {
            "uuid": "m",
            "parent_message_uuid": "r",
            "sender": "human",
            "text": "Hi",
            "created_at": "2026-03-02",
            "attachments": [{"extracted_content": "x"}],
        }
        node = {
            "id": "m",
            "parent": None,
            "children": [],
            "message": {
                "id": "m",
                "author": {"role": "user"},
                "create_time": 1.7e9,
                "content": {"parts": ["Hi"]},
                "metadata": {},
            },
        }
        exports = (
            [{"uuid": "c", "name": "t", "chat_messages": [turn]}],
            [{"conversation_id": "c", "title": "t", "current_node": "m", "mapping": {"m": node}}],
        )
        yield from (json.dumps(each).encode() + b"\n" for each in (said, [said], {"messages": [said]}, *exports))


def mutated(data: bytes, chance: random.Random) -> bytes:
    """Puts an odd value somewhere in one line's JSON, which changes of single bytes seldom manage."""

    def changed(value: Any) -> Any:
        if not (isinstance(value, dict | list) and value) or chance.random() < 0.15:
            return chance.choice(ODD_VALUES)
        place = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[place] = changed(value[place])
        return value

    lines = data.splitlines() or [b""]
    number = chance.randrange(len(lines))
    try:
        lines[number] = json.dumps(changed(json.loads(lines[number]))).encode()
    except (ValueError, RecursionError):
        lines[number] = lines[number].partition(b"=")[0] + b"= " + json.dumps(chance.choice(ODD_VALUES)).encode()
    return b"\n".join(lines) + b"\n"


def try_transcript(home: Path, data: bytes) -> None:
    with _workspace(home, data) as workspace:
        with suppress(capsulekit.BadInput):
            workspace.handoff(home / "input")
        with suppress(capsulekit.BadInput):
            workspace.ingest(home / "input", embed=False)
        _use(workspace)


def try_import(home: Path, data: bytes) -> None:
    with _workspace(home, data) as workspace:
        with suppress(capsulekit.BadInput):
            workspace.import_(home / "input", embed=False)
        _use(workspace)


def try_config(home: Path, data: bytes) -> None:
    """Only reads it: running its sources would run whatever the fuzzer makes up."""
    from capsulekit.system.files import read_handwritten
    from capsulekit.wake.section_sources import source_of

    (home / "input").write_bytes(data)
    with suppress(capsulekit.BadInput):
        sections = parse(read_handwritten(home / "input")).section
        assert all(source_of(section).scope.limit for section in sections if section.source is not None)


def _workspace(home: Path, data: bytes) -> "capsulekit.Workspace":
    (home / "input").write_bytes(data)
    (home / "capsule.toml").write_text('[agent]\nname = "support"\n[recall]\nmodel = "none"')
    return capsulekit.open(home)


def _use(workspace: "capsulekit.Workspace") -> None:
    assert {section.status for section in workspace.wake().sections} == {"ok"}
    workspace.recall("refund the kettle last week")
    workspace.memories(everything=True)
    workspace.actions()
    assert list(workspace.export())


TARGETS: dict[str, Callable[[Path, bytes], None]] = {
    "transcript": try_transcript,
    "import": try_import,
    "config": try_config,
}


def main() -> None:
    import atheris

    target = sys.argv.pop(1)
    with atheris.instrument_imports(include=["capsulekit"]):
        for module in pkgutil.walk_packages(capsulekit.__path__, "capsulekit."):
            import_module(module.name)

    def test(data: bytes) -> None:
        with tempfile.TemporaryDirectory() as home:
            TARGETS[target](Path(home), data)

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        return mutated(data, random.Random(seed))[:most] if seed % 3 else atheris.Mutate(data, most)

    corpus = ROOT / ".tools/fuzz" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds(target)):
        (corpus / f"seed{number}").write_bytes(seed)
    atheris.Setup([*sys.argv, f"-artifact_prefix={corpus}-", "-timeout=10", str(corpus)], test, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
