"""The one way in which a workspace's store is opened."""

from contextlib import suppress

from capsulekit.config.paths import URL_VARIABLE, Paths
from capsulekit.errors import BadInput, StoreError
from capsulekit.store.database import Database
from capsulekit.store.sqlite import SQLite
from capsulekit.system.files import make_private_folder


def open_store(paths: Paths, url: str | None, workspace: str | None, patience: float) -> Database:
    was_remote = paths.state / "remote"
    if not url and workspace and was_remote.exists():  # an empty ledger would let every action run again
        raise BadInput(
            f"this workspace is on PostgreSQL, and no URL is given. Set {URL_VARIABLE} or [store] url; "
            "or, to use SQLite, remove [store] from capsule.toml."
        )
    if not url:
        return SQLite(paths.state, patience)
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
        make_private_folder(paths.state)
        was_remote.touch()
    return Postgres(f"postgresql://{rest}", workspace, patience)
