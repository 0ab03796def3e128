"""`init`: a first `capsule.toml` that already works."""

from dataclasses import dataclass
from pathlib import Path

from capsulekit.config.parsing import parse
from capsulekit.config.paths import CAPSULE_FILE, HANDOFF_FILE, Paths
from capsulekit.config.schema import DEFAULT_AGENT
from capsulekit.errors import BadInput
from capsulekit.starter.adopt import LeftOut, adopt
from capsulekit.starter.template import adopted_config, new_config
from capsulekit.system.files import make_private_folder, read_handwritten, replace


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
    text = new_config(home, agent or DEFAULT_AGENT, adoption) if created else read_handwritten(path)
    parse(text)
    if adoption:
        text = adopted_config(text, adoption)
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
