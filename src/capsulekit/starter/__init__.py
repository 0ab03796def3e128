"""`init`: a first `capsule.toml` that already works, fitted to what is in the folder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import tomlkit

from capsulekit.config.defaults import HEADER, PROCEDURE
from capsulekit.config.parsing import parse
from capsulekit.config.paths import CAPSULE_FILE, HANDOFF_FILE, URL_VARIABLE, Paths
from capsulekit.config.schema import DEFAULT_AGENT
from capsulekit.config.snippets import section_toml
from capsulekit.errors import BadInput, SourceError
from capsulekit.sources.sql import open_sqlite, quoted
from capsulekit.starter.adopt import Adoption, LeftOut, adopt
from capsulekit.system.files import is_sqlite, make_private_folder, read_handwritten, replace, walk
from capsulekit.system.worktrees import checkout_of
from capsulekit.text.lines import flatten

_FILES_LOOKED_AT = 5000
_DATABASES_SUGGESTED = 3
_GUIDES = {
    "README.md": "what this project is",
    "AGENTS.md": "instructions for agents",
    "CONTRIBUTING.md": "how changes are made",
    "docs": "the manual",
}


@dataclass(frozen=True)
class Started:
    config: str
    created: bool
    taken: list[str]  # titles of the sections that came from the state file
    left_out: list[LeftOut]


def start(home: Path, agent: str | None, state_file: Path | None) -> Started:
    """Creates what is missing. An existing `capsule.toml` only ever gains the sections of a state file."""
    adoption = adopt(state_file, home) if state_file else None
    paths = Paths.in_folder(home)
    path = paths.config
    created = not path.exists()
    try:
        home.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot create the folder {home}: {error.strerror}. Name another one.") from None
    text = _new_config(home, agent or DEFAULT_AGENT, adoption) if created else read_handwritten(path)
    parse(text)
    if adoption:
        text = _adopted_config(text, adoption)
        parse(text)
    if created or adoption:
        replace(path.resolve(), text)
    make_private_folder(paths.state)
    _ignore_generated_files(home)
    if adoption is None:
        return Started(str(path), created, [], [])
    return Started(str(path), created, [section.title for section in adoption.sections], adoption.left_out)


def _ignore_generated_files(home: Path) -> None:
    path = home / ".gitignore"
    present = path.read_bytes() if path.exists() else b""
    missing = [name for name in (CAPSULE_FILE, HANDOFF_FILE) if name.encode() not in present.split()]
    if missing:
        with path.open("a") as file:
            file.write(("\n" if present and not present.endswith(b"\n") else "") + "\n".join(missing) + "\n")


def _new_config(home: Path, agent: str, adoption: Adoption | None) -> str:
    adopted_roles = {section.role for section in adoption.sections} if adoption else set()
    folder = flatten(home.resolve().name)
    identity = f"You are {{agent}}, the agent working in {folder}. This is loop {{loop}} on {{host}}."
    pieces = [HEADER, tomlkit.dumps({"agent": {"name": agent}})]
    if os.environ.get(URL_VARIABLE):  # unique, since other folders of this name may share the database
        pieces.append(tomlkit.dumps({"store": {"workspace": f"{folder[:100]}-{os.urandom(4).hex()}"}}))
    if "identity" not in adopted_roles:
        pieces.append(section_toml(title="Who you are", role="identity", text=identity))
    if "procedure" not in adopted_roles:
        pieces.append(section_toml(title="How you work", role="procedure", text=PROCEDURE))
    if checkout_of(home.resolve()):
        pieces.append(section_toml(title="Repository", source="git"))
    pieces += islice(_database_suggestions(home), _DATABASES_SUGGESTED)
    guides = {name: about for name, about in _GUIDES.items() if (home / name).exists()}
    pieces.append('# Where deeper material lives, as "path" = "what is there".\n' + tomlkit.dumps({"index": guides}))
    return "\n".join(pieces)


def _adopted_config(text: str, adoption: Adoption) -> str:
    """The configuration with the adopted sections that it lacks, and a pointer to their file."""
    document = tomlkit.parse(text)
    texts = {str(section.get("text")).strip() for section in document.get("section", [])}
    document.setdefault("index", {})[adoption.pointer] = "the full state file that this capsule was started from"
    new = [section_toml(**section._asdict()) for section in adoption.sections if section.text.strip() not in texts]
    return "\n".join([tomlkit.dumps(document).rstrip("\n") + "\n", *new])


def _database_suggestions(home: Path) -> Iterator[str]:
    files = (Path(entry) for _, entries in walk(home, lambda _: None) for entry in entries)
    for path in islice(files, _FILES_LOOKED_AT):
        name = flatten(str(path.relative_to(home)))
        try:
            tables = _tables(path) if path.is_file() and is_sqlite(path) else []
        except (OSError, SourceError) as error:
            yield f"# {name} could not be read: {flatten(str(error))}\n"
            continue
        if tables:
            query = f"SELECT * FROM {quoted(tables[0])} ORDER BY 1 DESC"
            section = section_toml(title=f"Latest {tables[0]}", source="sql", database=name, query=query, limit=5)
            about = flatten(f"{name} has the tables {', '.join(tables[:8])}. To watch one, remove the # signs below.")
            yield "".join(f"# {line}\n" for line in (about, *section.splitlines()))


def _tables(path: Path) -> list[str]:
    with open_sqlite(path, timeout=1) as db:
        rows = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'")
        return [name for (name,) in rows]
