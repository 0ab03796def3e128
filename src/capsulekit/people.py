"""Many people, each with a workspace that no other reaches. They share one `capsule.toml`."""

import asyncio
import logging
import os
import shutil
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from capsulekit.config.paths import Paths, StrPath
from capsulekit.errors import BadInput, ModelError, StoreError
from capsulekit.store.database import SharedByPeople
from capsulekit.system.files import make_private_folder, replace, user_path
from capsulekit.workspace import Workspace

_CONFIG = "# Settings for all people. Each of them is given every [[section]] that you add here.\n"
_MOST_KEPT = 256  # workspaces that are not made anew for each turn


class People:
    """It may be shared between threads, and any number of processes may use the same folder."""

    __iter__ = None  # ids are stored only as hashes

    def __init__(self, folder: StrPath) -> None:
        """Makes the folder if need be, and downloads the embedding model once."""
        home = user_path(folder).resolve()
        self._paths, self._workspace = Paths.apart(home, home), lru_cache(_MOST_KEPT)(Workspace)
        if not self._paths.config.exists():
            replace(self._paths.config, _CONFIG)
        make_private_folder(self._paths.state)
        try:
            Workspace(self._paths._replace(is_apart=False)).fetch_model()
        except ModelError as error:
            logging.getLogger("capsulekit").warning("hints go by identifiers alone, since %s", error)

    def __getitem__(self, person: str) -> Workspace:
        """Their workspace, which is empty at first. An id is any text, and is compared exactly."""
        paths = self._paths_of(person)
        if not paths.config.is_symlink():  # with the link, `capsule --home` works for one person
            make_private_folder(paths.main)
            with suppress(FileExistsError, FileNotFoundError):  # another thread has made it, or erased them
                paths.config.symlink_to(os.path.relpath(self._paths.config, paths.main))
        return self._workspace(paths._replace(config=self._paths.config))

    def erase(self, person: str) -> None:
        """Removes all that is stored of them, their ledger too. If it is interrupted, call it again."""
        workspace = self[person]
        if isinstance(db := workspace.context.db, SharedByPeople):
            db.erase_person()
        else:
            db.close()
        try:
            _remove(workspace.paths.main)
        except OSError as error:
            raise StoreError(f"cannot erase {error.filename}: {error.strerror}. Check its permissions.") from None

    async def aerase(self, person: str) -> None:
        await asyncio.to_thread(self.erase, person)

    def _paths_of(self, person: str) -> Paths:
        if not (isinstance(person, str) and person):
            raise BadInput(f"a person's id is a text that is not empty, and this is {person!r:.40}. Give one.")
        name = sha256(person.encode(errors="surrogatepass")).hexdigest()[:32]
        return self._paths.of_audience(name)._replace(is_apart=False)


def _remove(folder: Path) -> None:
    """It is moved first, so that a turn that comes meanwhile never finds half a store."""
    aside = folder.with_suffix(".erased")
    if aside.exists():
        shutil.rmtree(aside)
    shutil.rmtree(folder.rename(aside))
