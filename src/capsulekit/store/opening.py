"""Which store a workspace uses."""

from contextlib import suppress
from pathlib import Path

from capsulekit.errors import BadInput, StoreError
from capsulekit.store.database import Database
from capsulekit.store.sqlite import STATE_FOLDER, SQLite, make_state_folder

URL_VARIABLE = "CAPSULE_STORE_URL"


def store_at(home: Path, url: str | None, workspace: str | None, patience: float) -> Database:
    was_remote = home / STATE_FOLDER / "remote"
    if not url and workspace and was_remote.exists():  # an empty ledger would let every action run again
        raise BadInput(
            f"this workspace is on PostgreSQL, and no URL is given. Set {URL_VARIABLE} or [store] url; "
            "or, to use SQLite, remove [store] from capsule.toml."
        )
    if not url:
        return SQLite(home, patience)
    scheme, _, rest = url.strip().partition("://")
    if scheme.lower() not in ("postgresql", "postgres"):
        raise BadInput(f"the store's URL ([store] url, or {URL_VARIABLE}) must start with postgresql://. Correct it.")
    if not workspace:
        raise BadInput(
            'a store URL needs a name that ties the hosts together. Add [store] workspace = "NAME" to capsule.toml.'
        )
    try:
        from capsulekit.store.postgres import Postgres
    except ImportError:
        raise BadInput("a PostgreSQL store needs the extra. Install capsulekit[postgres].") from None
    with suppress(OSError, StoreError):  # a read-only folder can still use the server
        (make_state_folder(home) / was_remote.name).touch()
    return Postgres(f"postgresql://{rest}", workspace, patience)
