"""The text of a first `capsule.toml`, fitted to what is in the folder."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import tomlkit

from capsulekit.config.defaults import HEADER, PROCEDURE
from capsulekit.config.paths import URL_VARIABLE
from capsulekit.config.snippets import section_toml
from capsulekit.errors import SourceError
from capsulekit.sources.git import has_repository
from capsulekit.sources.sql import is_sqlite, open_sqlite, quoted
from capsulekit.starter.adopt import Adoption
from capsulekit.system.files import walk
from capsulekit.text.lines import flatten

_FILES_LOOKED_AT = 5000
_DATABASES_SUGGESTED = 3
_GUIDES = {
    "README.md": "what this project is",
    "AGENTS.md": "instructions for agents",
    "CONTRIBUTING.md": "how changes are made",
    "docs": "the manual",
}


def new_config(home: Path, agent: str, adoption: Adoption | None) -> str:
    adopted_roles = {section.role for section in adoption.sections} if adoption else set()
    identity = (
        f"You are {{agent}}, the agent working in {flatten(home.resolve().name)}. This is loop {{loop}} on {{host}}."
    )
    pieces = [HEADER, tomlkit.dumps({"agent": {"name": agent}})]
    if os.environ.get(URL_VARIABLE):  # unique, since other folders of this name may share the database
        pieces.append(
            tomlkit.dumps({"store": {"workspace": f"{flatten(home.resolve().name)[:100]}-{os.urandom(4).hex()}"}})
        )
    if "identity" not in adopted_roles:
        pieces.append(section_toml(title="Who you are", role="identity", text=identity))
    if "procedure" not in adopted_roles:
        pieces.append(section_toml(title="How you work", role="procedure", text=PROCEDURE))
    if has_repository(home.resolve()):
        pieces.append(section_toml(title="Repository", source="git"))
    pieces += islice(_database_suggestions(home), _DATABASES_SUGGESTED)
    guides = {name: about for name, about in _GUIDES.items() if (home / name).exists()}
    pieces.append('# Where deeper material lives, as "path" = "what is there".\n' + tomlkit.dumps({"index": guides}))
    return "\n".join(pieces)


def adopted_config(text: str, adoption: Adoption) -> str:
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
        return [
            name
            for (name,) in db.execute(
                "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
            )
        ]
