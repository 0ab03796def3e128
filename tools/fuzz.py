"""Coverage-guided fuzzing of our readers: fuzz.py TARGET [libFuzzer's options]. `TARGETS` has the names.

A reader may refuse its input with `BadInput`. Any other exception is a fault, and so is a store that then cannot wake.
"""

import io
import json
import os
import pkgutil
import random
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import fuzz_inputs
from fuzz_inputs import DATABASES, RECORDED, ROOT, mutated

import capsulekit  # it loads its modules on first use, so atheris can still instrument them


def try_format(home: Path, data: bytes) -> None:
    """The readers alone, which takes a hundredth of the time of storing what they read."""
    from capsulekit.errors import BrokenRecord
    from capsulekit.readers import MISSHAPEN
    from capsulekit.readers.recognising import Log, recognise
    from capsulekit.readers.streams import Bookmark

    (home / "input").write_bytes(data)
    with suppress(capsulekit.BadInput):
        if isinstance(log := recognise(home / "input"), Log):
            for line, record in log.stream.records(Bookmark()):
                with suppress(BrokenRecord, *MISSHAPEN):  # `ingest` counts such a line as skipped
                    list(log.reader.read(line, record))
            list(log.reader.flush())


def try_reply(_home: Path, data: bytes) -> None:
    from capsulekit.text.remember_line import remember_lines_in, without_remember_lines

    reply = data.decode(errors="replace")
    assert all("\n" not in line.text and len(line.text) < len(reply) for line in remember_lines_in(reply))
    assert not list(remember_lines_in("".join(f"> {line}\n" for line in reply.split("\n"))))
    streamed, size = capsulekit.StreamedReply(), len(reply) // 20 + 1
    shown = [streamed.feed(reply[start : start + size]) for start in range(0, len(reply), size)]
    assert "".join(shown) + streamed.end() == without_remember_lines(reply)


def try_cue(home: Path, data: bytes) -> None:
    """The first line is a stated cue, and the rest is both a command and a path."""
    from capsulekit.text.cues import Deed

    cue, _, command = data.decode(errors="surrogateescape").partition("\n")
    with _workspace(home, b"") as workspace, suppress(capsulekit.BadInput):
        workspace.remember("Ask first.", when=cue, pin=True)
        talk, deed = workspace.conversation("s"), Deed("shell", command, [command], is_edit=True, error=command)
        talk.hold(deed)
        assert not talk.hold(deed)
        talk.cue(deed)


def try_messages(home: Path, data: bytes) -> None:
    try:
        messages = json.loads(data)
    except (ValueError, RecursionError):  # then it is a reply
        messages = [{"role": "assistant", "content": data.decode(errors="surrogateescape")}]
    with _workspace(home, b"") as workspace:
        try:
            first = workspace.conversation("s").add(messages)
        except capsulekit.BadInput as error:
            assert "nothing was added" in str(error)
        else:
            assert workspace.conversation("s").add(messages).ref == first.ref
        _use(workspace)


def try_instructions(home: Path, data: bytes) -> None:
    """Sharing and then forgetting must leave all the user's text."""
    with _workspace(home, data) as workspace:
        for name in ("AGENTS.md", "CLAUDE.md"):
            (home / name).write_bytes(data)
        memory = workspace.remember("Prices are whole pence.").capsule_id
        _hook(home, "claude-code", b'{"hook_event_name": "SessionStart", "session_id": "s"}')
        assert not (home / ".capsule/faults.log").exists()
        with suppress(capsulekit.BadInput):
            workspace.share(memory)
        workspace.forget(memory)
        assert (home / "AGENTS.md").read_bytes().startswith(data)


def try_payload(home: Path, data: bytes) -> None:
    """A payload of Copilot's on each line."""
    with _workspace(home, b"", fuzz_inputs.GUARD) as workspace:
        for payload in data.splitlines()[:4]:
            assert isinstance(json.loads(_hook(home, "copilot", payload)), dict)
        _use(workspace)


def try_settings(home: Path, data: bytes) -> None:
    from capsulekit.clients.catalog import client_named
    from capsulekit.clients.client import Installation

    client = client_named("copilot")
    for name in client.project_files:
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(data)
    with suppress(capsulekit.BadInput):
        client.installed_hooks(home)
    try:
        edited = client.new_files(home, Installation(["hook", "copilot"], ["mcp"], ""))
    except capsulekit.BadInput:
        return
    for file, text in edited.items():
        file.write_bytes(text.encode())
    assert {hook.event for hook in client.installed_hooks(home)} == set(client.moments)
    client.new_files(home, None)


def try_database(home: Path, data: bytes) -> None:
    """The first line names a row of a client's recorded database, and the second gives its new values."""
    try:
        place, _, values = data.decode().partition("\n")
        (client, table, number), cells = place.split(), dict(json.loads(values))
        shutil.copyfile(RECORDED / DATABASES[client], home / "client.db")
        with closing(sqlite3.connect(home / "client.db")) as db, db:
            row = f"SELECT rowid FROM {table} ORDER BY rowid LIMIT 1 OFFSET {int(number)}"
            stored = [json.dumps(cell) if isinstance(cell, dict | list) else cell for cell in cells.values()]
            db.execute(f"UPDATE {table} SET {' = ?, '.join(cells)} = ? WHERE rowid = ({row})", stored)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, sqlite3.Error):  # no database holds that
        return
    try_transcript(home, (home / "client.db").read_bytes())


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
    from capsulekit.config.parsing import parse
    from capsulekit.system.files import read_handwritten
    from capsulekit.wake.capsule import source_of

    (home / "input").write_bytes(data)
    with suppress(capsulekit.BadInput):
        sections = parse(read_handwritten(home / "input")).section
        assert all(source_of(section).scope.limit for section in sections if section.source is not None)


def _hook(home: Path, client: str, payload: bytes) -> bytes:
    from capsulekit.hooks.entry import run

    given, printed = io.TextIOWrapper(io.BytesIO(payload)), io.TextIOWrapper(io.BytesIO())
    with mock.patch("sys.stdin", given), mock.patch.dict(os.environ, HOME=str(home)), redirect_stdout(printed):
        run(client, str(home))
    return printed.buffer.getvalue()


def _workspace(home: Path, data: bytes, settings: str = "") -> "capsulekit.Workspace":
    (home / "input").write_bytes(data)
    (home / "capsule.toml").write_text(f'[agent]\nname = "support"\n[recall]\nmodel = "none"\n{settings}')
    return capsulekit.open(home)


def _use(workspace: "capsulekit.Workspace") -> None:
    assert {section.status for section in workspace.wake().sections} == {"ok"}
    workspace.recall("refund the kettle last week")
    workspace.memories(everything=True)
    workspace.actions()
    assert list(workspace.export())


class Target(NamedTuple):
    attempt: Callable[[Path, bytes], None]
    seeds: Callable[[], Iterator[bytes]]


TARGETS = {
    "format": Target(try_format, fuzz_inputs.transcripts),
    "transcript": Target(try_transcript, fuzz_inputs.transcripts),
    "database": Target(try_database, fuzz_inputs.rows),
    "reply": Target(try_reply, fuzz_inputs.replies),
    "import": Target(try_import, fuzz_inputs.exports),
    "config": Target(try_config, fuzz_inputs.configurations),
    "cue": Target(try_cue, fuzz_inputs.cues),
    "messages": Target(try_messages, fuzz_inputs.messages),
    "instructions": Target(try_instructions, fuzz_inputs.instructions),
    "auto-memory": Target(try_transcript, fuzz_inputs.auto_memories),
    "copilot": Target(try_transcript, fuzz_inputs.copilot_events),
    "payload": Target(try_payload, fuzz_inputs.payloads),
    "settings": Target(try_settings, fuzz_inputs.settings),
}


def main() -> None:
    import atheris

    target = sys.argv.pop(1)
    with atheris.instrument_imports(include=["capsulekit"]):
        for module in pkgutil.walk_packages(capsulekit.__path__, "capsulekit."):
            import_module(module.name)

    def test(data: bytes) -> None:
        with tempfile.TemporaryDirectory() as home:
            TARGETS[target].attempt(Path(home), data)

    def mutate(data: bytes, most: int, seed: int) -> bytes:
        has_json = b'{"' in data or target == "config"
        return mutated(data, random.Random(seed))[:most] if has_json and seed % 3 else atheris.Mutate(data, most)

    corpus = ROOT / ".tools/fuzz" / target
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(TARGETS[target].seeds()):
        (corpus / f"seed{number}").write_bytes(seed)
    atheris.Setup([*sys.argv, f"-artifact_prefix={corpus}-", "-timeout=10", str(corpus)], test, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
