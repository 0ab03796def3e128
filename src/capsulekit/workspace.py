"""The front door: one short method for each verb. Each imports its own machinery, so a quick verb stays quick."""

from __future__ import annotations

import os
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack, overload

from capsulekit.config.parsing import parse
from capsulekit.config.schema import FILE_NAME
from capsulekit.errors import BadInput, NoWorkspace, unknown
from capsulekit.store.context import Context
from capsulekit.store.opening import URL_VARIABLE, store_at
from capsulekit.store.sqlite import SQLite
from capsulekit.system.files import read_handwritten, user_path

if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable, Coroutine, Iterator

    from capsulekit.handoff.notes import Note
    from capsulekit.ingest.show import Passage
    from capsulekit.ledger.listing import Action, Ledger
    from capsulekit.ledger.once import OnceOptions, Outcome
    from capsulekit.memory.forget import Forgotten
    from capsulekit.memory.records import Memories, Memory
    from capsulekit.memory.remember import RememberOptions
    from capsulekit.memory.upkeep import Consolidated, Ingested
    from capsulekit.recall.hits import Recalled
    from capsulekit.recall.search import RecallOptions, When
    from capsulekit.shadow.results import Shadow
    from capsulekit.shadow.trace import Trace
    from capsulekit.store.database import Database
    from capsulekit.system.clock import Duration
    from capsulekit.system.progress import Progress
    from capsulekit.transfer.merge import Imported
    from capsulekit.wake.cold_boot import Check
    from capsulekit.wake.deliver import Handoff, Wake

StrPath = str | os.PathLike[str]


def init(folder: StrPath = ".", *, agent: str | None = None, from_file: StrPath | None = None) -> Workspace:
    """Starts a workspace in `folder`, or opens the one that is there. `from_file` is a hand-kept state file."""
    from capsulekit.starter import start

    start(Path(folder), agent or os.environ.get("CAPSULE_AGENT"), Path(from_file) if from_file else None)
    return open(folder, agent=agent)


def open(folder: StrPath | None = None, *, agent: str | None = None) -> Workspace:  # noqa: A001
    """Opens the workspace in `folder`, else in `CAPSULE_HOME`, else the nearest one upward."""
    named = folder or os.environ.get("CAPSULE_HOME")
    start = user_path(named or ".").resolve()
    for home in [start] if named else [start, *start.parents]:
        if (home / FILE_NAME).exists():
            return Workspace(home, agent or os.environ.get("CAPSULE_AGENT") or None)
    where = f"in {start}" if named else f"in {start} or above it"
    raise NoWorkspace(f"there is no {FILE_NAME} {where}. Run `capsule init` there, or name a workspace with --home.")


@contextmanager
def open_or_borrow(
    folder: StrPath | None = None, *, agent: str | None = None, despite_errors: bool = False
) -> Iterator[Workspace]:
    """The workspace; or if there is none, a view of the folder that leaves no file in it."""
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as scratch:
        try:
            found = open(folder, agent=agent)
        except BadInput as error:
            if not (despite_errors or isinstance(error, NoWorkspace)):
                raise
            home = user_path(folder or os.environ.get("CAPSULE_HOME") or ".").resolve(strict=True)
            home = next((each for each in (home, *home.parents) if (each / FILE_NAME).exists() and not folder), home)
            Path(scratch, FILE_NAME).touch()
            found = Workspace(home, kept_in=Path(scratch))
        with found:
            yield found


class Workspace:
    """One agent's view of a workspace. It may be shared between threads, and follows edits to `capsule.toml`."""

    def __init__(
        self,
        home: Path,
        agent: str | None = None,
        *,
        patience: float = 30,
        approved_only: bool = False,
        kept_in: Path | None = None,
    ) -> None:
        """`patience` is how many seconds to wait for a busy store."""
        self.home = home
        self._agent, self._patience, self._approved_only = agent, patience, approved_only
        self._config_path = (kept_in or home) / FILE_NAME
        self._url = None if kept_in else os.environ.get(URL_VARIABLE)
        self._db: Database = SQLite(kept_in or home, patience)
        self._store: tuple[str | None, str | None] = (None, None)
        self._loaded = self._load(read_handwritten(self._config_path))

    @property
    def context(self) -> Context:
        """Internal, like the constructor."""
        text = read_handwritten(self._config_path)
        if text != self._loaded[0]:
            self._loaded = self._load(text)
        return self._loaded[1]

    @property
    def agent(self) -> str:
        return self.context.agent

    def wake(self, *, record: bool = True, session: str | None = None) -> Wake:
        """Rebuilds both files and returns the boot text. With `record`, this counts a loop and beats the heartbeat.

        The handoff is that of `session` if it has one, else the latest.
        """
        from capsulekit.wake.deliver import wake

        return wake(self.context, record=record, session=session)

    def look(self, section: str | None = None, *, session: str | None = None) -> Wake:
        """One section of wake, or all of it, with nothing cut. Changes nothing."""
        from capsulekit.wake.deliver import look

        return look(self.context, section, session)

    def note(self, kind: str, text: str, *, why: str | None = None, ttl: Duration | None = None) -> Note:
        """Stores a note; it is on disk when this returns."""
        from capsulekit.handoff import notes

        return notes.write(self.context, kind, text, why, ttl)

    def notes(self, kind: str | None = None) -> list[Note]:
        """The agent's open notes, oldest first."""
        from capsulekit.handoff import notes

        return notes.open_notes(self.context, kind)

    def close_notes(self, *ids: int) -> list[Note]:
        """Closes all of these notes, or none."""
        from capsulekit.handoff import notes

        return notes.close(self.context, ids)

    def handoff(self, transcript: StrPath | None = None, *, session: str | None = None) -> Handoff:
        """Writes the handoff and returns it. What it derives from a transcript is kept for later wakes."""
        from capsulekit.wake.deliver import handoff

        if transcript is None:
            return handoff(self.context, session)
        if session:
            raise BadInput("give a transcript or a session, not both: a transcript has its own session.")
        from capsulekit.handoff.from_transcript import hand_off

        session, problems = hand_off(self.context, user_path(transcript))
        return handoff(self.context, session, [str(problem) for problem in problems])

    def ingest(
        self, *paths: StrPath, day_first: bool | None = None, embed: bool = True, progress: Progress | None = None
    ) -> Ingested:
        """Stores, distils and indexes what is new in these files and folders.

        `day_first` says how to read 01/02/2026.
        """
        from capsulekit.ingest.files import Ingest
        from capsulekit.memory.upkeep import after_ingest

        context = self.context
        read = Ingest(context, day_first, progress)
        read.paths([user_path(path) for path in paths])
        return after_ingest(context, read, progress, embed=embed)

    def show(self, ref: str, *, around: int = 3) -> Passage:
        """The transcript around a pointer, or around the line that a memory cites."""
        from capsulekit.memory.records import passage_of

        return passage_of(self.context, ref, around)

    def remember(self, essence: str, **options: Unpack[RememberOptions]) -> Memory:
        """Stores a memory; it is on disk when this returns. See `RememberOptions`."""
        from capsulekit.memory.remember import remember

        return remember(self.context, essence, **options)

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        now: When | None = None,
        answer: bool = False,
        **options: Unpack[RecallOptions],
    ) -> Recalled:
        """Searches memories and transcript lines. `now` anchors "last week" and recency. See `RecallOptions`."""
        from capsulekit.memory.chat_model import ChatModel
        from capsulekit.recall.search import recall
        from capsulekit.recall.written_answer import answered

        context = self.context
        model = ChatModel(context.config.llm) if answer else None
        recalled = recall(context, query, limit, now, **options)
        return answered(model, query, recalled) if model else recalled

    def memories(
        self,
        *,
        tag: str | None = None,
        trajectory: str | None = None,
        key: str | None = None,
        everything: bool = False,
        limit: int | None = None,
    ) -> Memories:
        """Current memories, the latest first. With `everything` or `key`, superseded and archived ones too."""
        from capsulekit.memory.records import listing

        return listing(self.context, tag=tag, trajectory=trajectory, key=key, everything=everything, limit=limit)

    def forget(self, target: str) -> Forgotten:
        """Erases a memory, given its id, or a transcript, given its name."""
        from capsulekit.memory.forget import forget
        from capsulekit.memory.upkeep import scrub

        forgotten = forget(self.context, target)
        scrub(self.context)
        self.wake(record=False)  # the generated files may quote it
        return forgotten

    def consolidate(self, *, progress: Progress | None = None) -> Consolidated:
        """Finishes pending distilling and embedding, promotes notes, archives idle memories, and applies retention."""
        from capsulekit.memory.upkeep import consolidate

        return consolidate(self.context, progress)

    def check(self) -> Check:
        """The cold-boot test, and the check of every incident."""
        from capsulekit.shadow.incidents import reopened
        from capsulekit.wake.cold_boot import Check, cold_boot

        return Check([*cold_boot(self.context), *reopened(self.context)])

    def shadow(
        self, *places: StrPath, script: str | None = None, transcript: StrPath | None = None, drill: bool = False
    ) -> Shadow:
        """Where the encoders are blind. `places` are surveyed too. A `script` is run, with its side effects."""
        from capsulekit.shadow.choose_audit import shadow

        return shadow(
            self.context,
            list(map(str, places)),
            script,
            user_path(transcript) if transcript else None,
            drill,
        )

    def accept_shadow(self, location: str, why: str) -> None:
        """Records in `capsule.toml` that a shadow is known, which takes its risk to zero."""
        from capsulekit.shadow.config_edits import accept

        accept(self.context, location, why)

    def trace(self, fact: str, *, at: str | None = None, fix: bool = False) -> Trace:
        """Why a fact did not reach the last wake, or the one `at` a time or loop. `fix` edits `capsule.toml`."""
        from capsulekit.shadow.trace import trace

        return trace(self.context, fact, at, fix=fix)

    @overload
    def once(  # type: ignore[overload-overlap]
        self, key: str, action: Callable[[], Awaitable[object]], **options: Unpack[OnceOptions]
    ) -> Coroutine[None, None, Outcome]: ...
    @overload
    def once(self, key: str, action: Callable[[], object], **options: Unpack[OnceOptions]) -> Outcome: ...
    def once(self, key: str, action: Callable[[], object], **options: Unpack[OnceOptions]) -> object:
        """Runs `action` unless the key is done; await the result if it is async. See `OnceOptions`.

        Raises `ActionRunning` or `ActionInDoubt`. Whatever `action` raises is passed on, and leaves the key in doubt.
        """
        from capsulekit.ledger import keys, once

        context = self.context
        return once.once(context, keys.key_named(context, key), action, once.Policy.of(**options))

    def claim(self, key: str, *, lease: Duration = "10m", every: Duration | None = None) -> Action:
        """Claims a key for an action done elsewhere. Raises `ActionDone`, `ActionRunning` or `ActionInDoubt`."""
        from capsulekit.ledger import transitions

        return transitions.claim_by_lease(self.context, key, lease, every)

    def done(self, key: str, result: str = "", *, token: str | None = None) -> Action:
        """Records that the action happened."""
        from capsulekit.ledger import keys, listing, transitions

        context = self.context
        return listing.Action.of(transitions.done(context, keys.key_named(context, key), result, token))

    def release(self, key: str, why: str = "", *, token: str | None = None, force: bool = False) -> Action:
        """Records that the action did not happen, so that it may run. Only `force` releases a key that is done."""
        from capsulekit.ledger import keys, listing, transitions

        context = self.context
        return listing.Action.of(transitions.release(context, keys.key_named(context, key), why, token, force=force))

    def actions(self, state: str | None = None, *, prefix: str = "", limit: int | None = None) -> Ledger:
        """Actions in doubt, then running, done and released ones; the latest first within each."""
        from capsulekit.ledger import listing

        return listing.listing(self.context, state, prefix, limit)

    def action(self, key: str) -> Action | None:
        """One key with its history."""
        from capsulekit.ledger import listing

        return listing.with_history(self.context, key)

    def export(self) -> Iterator[str]:
        """All that every agent has stored, as of one moment: JSON Lines, each with its line end."""
        from capsulekit.transfer.export import export

        return export(store_at(self._config_path.parent, *self._store, self._patience))

    def import_(self, path: StrPath, *, embed: bool = True, progress: Progress | None = None) -> Imported:
        """Adds what the store lacks from an export, or from a file of bare memories: all of it or none."""
        from capsulekit.transfer.importing import import_file

        return import_file(self.context, user_path(path), progress, embed=embed)

    def close(self) -> None:
        """Closes this thread's connection to the store. The next verb opens a new one."""
        self._db.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _load(self, text: str) -> tuple[str, Context]:
        parsed = parse(text)
        agent = self._agent or parsed.agent.name
        if agent not in parsed.agent.names:
            raise BadInput(f"{unknown('agent', agent, parsed.agent.names)} To add one, list it in [agent] others.")
        if (store := (self._url or parsed.store.url, parsed.store.workspace)) != self._store:
            self._db, self._store = store_at(self._config_path.parent, *store, self._patience), store
        return text, Context(self.home, parsed, agent, self._db, self._approved_only)
