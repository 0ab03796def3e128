"""The front door: one short method for each verb. Each imports its own machinery, so a quick verb stays quick.

Annotations name their types as `capsulekit.Name`, which loads them only for a program that asks.
"""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack, overload

import capsulekit
from capsulekit.config import user_data
from capsulekit.config.essentials import Essentials, last_valid
from capsulekit.config.finding import Seeker, find_paths, named_paths
from capsulekit.config.paths import (
    URL_VARIABLE,
    Paths,
    StrPath,
    no_workspace,
    starting_folder,
)
from capsulekit.errors import BadInput, CapsuleError, unknown
from capsulekit.sessions.instances import ANY_INSTANCE, Instance
from capsulekit.system.files import read_handwritten, replace, user_path

if TYPE_CHECKING:
    from capsulekit.config.context import Context
    from capsulekit.config.schema import Config
    from capsulekit.starter import Started
    from capsulekit.store.database import Database


def init(folder: StrPath = ".", *, agent: str | None = None, from_file: StrPath | None = None) -> Workspace:
    """Starts a workspace in `folder`, or opens the one that is there. `from_file` is a hand-kept state file."""
    start(folder, agent, from_file)
    return open(folder, agent=agent)


def start(folder: StrPath | None, agent: str | None, from_file: StrPath | None = None) -> Started:
    """Internal. It also tells what it did."""
    from capsulekit import starter

    agent = agent or os.environ.get("CAPSULE_AGENT")
    return starter.start(starting_folder(folder), agent, Path(from_file) if from_file else None)


def open(folder: StrPath | None = None, *, agent: str | None = None) -> Workspace:  # noqa: A001
    """Opens the workspace in `folder`, else in `CAPSULE_HOME`, else the nearest one upward, else the personal one."""
    return Workspace(find_paths(folder, seeker=Seeker.PROGRAM), agent)._checked()


class Workspace:
    """One agent's view of a workspace. It may be shared between threads, and follows edits to `capsule.toml`."""

    def __init__(
        self,
        home: Path | Paths,
        agent: str | None = None,
        *,
        patience: float = 30,
        approved_only: bool = False,
        kept_in: Path | None = None,
    ) -> None:
        """`patience` is how many seconds to wait for a busy store.

        With `kept_in`, the configuration and the store are in that folder, whatever the environment says.
        """
        paths = home if isinstance(home, Paths) else Paths.in_folder(home)
        environment = {} if kept_in else os.environ
        self.home = paths.project
        self._paths = paths.kept_in(kept_in) if kept_in else paths
        self._agent = agent or environment.get("CAPSULE_AGENT")
        self._url = None if paths.is_personal else environment.get(URL_VARIABLE)
        self._patience, self._approved_only = patience, approved_only
        self._parsed: tuple[str, Config] | None = None  # with its text
        self._stores: dict[tuple[str | None, str | None], Database] = {}  # by URL and `[store] workspace`
        self._for_all_projects: Workspace | None = None

    @property
    def context(self) -> Context:
        """Internal, like the constructor."""
        config = self._config()
        return self._context(Essentials.of(config), lambda: config)

    @property
    def agent(self) -> str:
        return self.context.agent

    def wake(self, *, record: bool = True, session: str | None = None) -> capsulekit.Wake:
        """Rebuilds both files and returns the boot text. With `record`, this counts a loop and beats the heartbeat.

        The handoff is that of `session` if it has one, else the latest of this branch and worktree.
        """
        return self._wake(self.context, record, Instance(session))

    def look(self, section: str | None = None, *, session: str | None = None) -> capsulekit.Wake:
        """One section of wake, or all of it, with nothing cut. Changes nothing."""
        from capsulekit.wake.deliver import look

        return look(self.context, section, session)

    def note(
        self,
        kind: str,
        text: str,
        *,
        why: str | None = None,
        ttl: capsulekit.Duration | None = None,
        session: str | None = None,
        on: str | date | None = None,
    ) -> capsulekit.Note:
        """Stores a note; it is on disk when this returns. A step belongs to the thread of `session`.

        With `on`, wake first shows it on that day.
        """
        from capsulekit.memory import notes

        context, shows_from = self.context, None
        if on:
            from capsulekit.system.dates import first_day

            shows_from = first_day(on, context.db.now())
        return notes.write(context, kind, text, why, ttl, session, shows_from)

    def notes(self, kind: str | None = None) -> list[capsulekit.Note]:
        """The agent's open notes, oldest first."""
        from capsulekit.memory import notes

        return notes.open_notes(self.context, kind)

    def close_notes(self, *ids: int) -> list[capsulekit.Note]:
        """Closes all of these notes, or none."""
        from capsulekit.memory import notes

        return notes.close(self.context, ids)

    def handoff(self, transcript: StrPath | None = None, *, session: str | None = None) -> capsulekit.Handoff:
        """Writes the handoff and returns it. What it derives from a transcript is kept for later wakes."""
        from capsulekit.wake.deliver import handoff

        if transcript is None:
            return handoff(self.context, session)
        if session:
            raise BadInput("give a transcript or a session, not both: a transcript has its own session.")
        from capsulekit.memory.remember_lines import keep_remember_lines
        from capsulekit.wake.preparing import hand_off

        session, ingest = hand_off(self.context, user_path(transcript), ANY_INSTANCE)
        keep_remember_lines(self.context)
        return handoff(self.context, session, [str(problem) for problem in ingest.problems])

    def ingest(
        self,
        *paths: StrPath,
        day_first: bool | None = None,
        embed: bool = True,
        progress: capsulekit.Progress | None = None,
    ) -> capsulekit.Ingested:
        """Stores, distils and indexes what is new in these files and folders.

        `day_first` says how to read 01/02/2026.
        """
        from capsulekit.ingest.files import Ingest
        from capsulekit.runner.upkeep import after_ingest

        context = self.context
        read = Ingest(context, day_first, progress)
        read.paths([user_path(path) for path in paths])
        return after_ingest(context, read, progress, embed=embed)

    def sessions(
        self,
        *,
        branch: str | None = None,
        file: StrPath | None = None,
        since: capsulekit.When | None = None,
        until: capsulekit.When | None = None,
        limit: int | None = None,
    ) -> capsulekit.Sessions:
        """What was worked on, the latest first. `file` picks the sessions that changed that file or folder."""
        from capsulekit.recall.options import time_of
        from capsulekit.sessions.session_list import list_sessions

        period = time_of(since), time_of(until, end_of_day=True)
        return list_sessions(self.context, branch, str(file or ""), *period, limit)

    def show(self, ref: str, *, around: int = 3) -> capsulekit.Passage:
        """The transcript around a pointer, or around the line that a memory cites. For a session, its outline."""
        from capsulekit.memory.records import passage_of
        from capsulekit.sessions.session_list import outline

        context = self._holder_of(ref).context
        passage = passage_of(context, ref, around)
        return outline(context, ref, passage) or passage

    def remember(
        self, essence: str, *, everywhere: bool = False, **options: Unpack[capsulekit.RememberOptions]
    ) -> capsulekit.Memory:
        """Stores a memory; it is on disk when this returns. See `RememberOptions`.

        With `everywhere`, it is kept in the user's data folder, and all of the user's projects are given it.
        """
        from capsulekit.memory.remember import remember

        if everywhere and (options.get("ref") or options.get("quote")):
            raise BadInput("a memory for all projects cannot cite the transcript of one. Leave out the ref and quote.")
        holder = self._everywhere() if everywhere else self._holder_of(options.get("replaces") or "")
        return remember(holder.context, essence, **options)

    def recall(
        self,
        query: str,
        *,
        limit: int = 10,
        now: capsulekit.When | None = None,
        answer: bool = False,
        everywhere: bool = False,
        **options: Unpack[capsulekit.RecallOptions],
    ) -> capsulekit.Recalled:
        """Searches memories and transcript lines. `now` anchors "last week" and recency. See `RecallOptions`.

        With `everywhere`, it searches the user's other projects too.
        """
        from capsulekit.recall.across import together

        context, model = self.context, None
        if answer:
            from capsulekit.recall.written_answer import answered
            from capsulekit.system.chat_model import ChatModel

            model = ChatModel.for_answers(context.config.llm)
        recalled, others = _recall(context, query, limit, now, options), {}
        if context.everywhere():
            others["your memory for all projects"] = _recall_if_sound(self._everywhere(), query, limit, now, options)
        for paths in map(named_paths, user_data.known_workspaces() if everywhere else ()):
            if paths.state != self._paths.state and not user_data.is_excluded(paths.project):
                with Workspace(paths) as other:
                    other._agent = other._url = None  # the environment speaks of this project
                    others[str(paths.project)] = _recall_if_sound(other, query, limit, now, options)
        recalled = together(recalled, others, limit)
        return answered(model, query, recalled) if model else recalled

    def hint(self, prompt: str, session: str | None = None) -> capsulekit.Hint:
        """The few memories that bear on a prompt, and often none. A `session` gets each once between two wakes."""
        from capsulekit.memory.hinting import already_given, count_as_given, stores_to_search
        from capsulekit.recall.hints import Hint, bearing_on, hint

        context = self.context
        if not (stores := stores_to_search(context, prompt)):
            return Hint("", [])
        from capsulekit.index.catch_up import model_for_hints

        scores = {row: n for each in stores for row, n in bearing_on(each, prompt, model_for_hints(each)).items()}
        hinted = hint(scores, already_given(context, session))
        count_as_given(context, session, hinted.memories)
        return hinted

    def memories(
        self,
        *,
        tag: str | None = None,
        trajectory: str | None = None,
        key: str | None = None,
        pinned: bool = False,
        everything: bool = False,
        everywhere: bool = False,
        limit: int | None = None,
    ) -> capsulekit.Memories:
        """Current memories, the latest first. With `everything` or `key`, superseded and archived ones too.

        With `everywhere`, those that were written for all projects instead.
        """
        from capsulekit.memory.records import listing

        context = (self._everywhere() if everywhere else self).context
        return listing(
            context, tag=tag, trajectory=trajectory, key=key, pinned=pinned, everything=everything, limit=limit
        )

    def pin(self, memory_id: str) -> capsulekit.Memory:
        """Has every wake give this memory."""
        from capsulekit.memory.pins import set_pin

        return set_pin(self._holder_of(memory_id).context, memory_id, pinned=True)

    def unpin(self, memory_id: str) -> capsulekit.Memory:
        """Lifts the pin. The memory stays."""
        from capsulekit.memory.pins import set_pin

        return set_pin(self._holder_of(memory_id).context, memory_id, pinned=False)

    def forget(self, target: str) -> capsulekit.Forgotten:
        """Erases a memory, given its id, or a transcript, given its name."""
        from capsulekit.runner.upkeep import scrub
        from capsulekit.transfer.forget import forget

        context = self._holder_of(target).context
        forgotten = forget(context, target)
        scrub(context)
        self.wake(record=False)  # the generated files may quote it
        return forgotten

    def redact(self, secret: str | None = None) -> capsulekit.Redacted:
        """Masks this text in all that is stored, for every agent. With none, all that looks like a secret today."""
        from capsulekit.transfer.erase_secret import erase_secret

        redacted = erase_secret(self.context.and_everywhere(), secret)
        self.wake(record=False)
        return redacted

    def consolidate(self, *, progress: capsulekit.Progress | None = None) -> capsulekit.Consolidated:
        """Finishes pending distilling and embedding, promotes notes, archives idle memories, and applies retention."""
        from capsulekit.runner.upkeep import consolidate

        return consolidate(self.context, progress)

    def check(self) -> capsulekit.Check:
        """The cold-boot test, and the check of every incident."""
        from capsulekit.shadow.incidents import reopened
        from capsulekit.wake.cold_boot import Check, cold_boot

        return Check([*cold_boot(self.context), *reopened(self.context)])

    def status(self) -> capsulekit.Status:
        """Each agent's state and latest loops, and every problem. It runs no source, and changes nothing."""
        from capsulekit.runner.status import status

        essentials = last_valid(self._paths, logs_a_fault=False)
        return status(self._context(essentials, self._config), essentials.agents)

    def shadow(
        self, *places: StrPath, script: str | None = None, transcript: StrPath | None = None, drill: bool = False
    ) -> capsulekit.Shadow:
        """Where the encoders are blind. `places` are surveyed too. A `script` is run, with its side effects."""
        from capsulekit.shadow.audit import shadow

        return shadow(
            self.context,
            list(map(str, places)),
            script,
            user_path(transcript) if transcript else None,
            drill,
        )

    def accept_shadow(self, location: str, why: str) -> None:
        """Records in `capsule.toml` that a shadow is known, which takes its risk to zero."""
        from capsulekit.shadow.incidents import accept

        accept(self.context, location, why)

    def trace(self, fact: str, *, at: str | None = None, fix: bool = False) -> capsulekit.Trace:
        """Why a fact did not reach the last wake, or the one `at` a time or loop. `fix` edits `capsule.toml`."""
        from capsulekit.shadow.trace import trace

        return trace(self.context, fact, at, fix=fix)

    @overload
    def once(  # type: ignore[overload-overlap]
        self, key: str, action: Callable[[], Awaitable[object]], **options: Unpack[capsulekit.OnceOptions]
    ) -> Coroutine[None, None, capsulekit.Outcome]: ...
    @overload
    def once(
        self, key: str, action: Callable[[], object], **options: Unpack[capsulekit.OnceOptions]
    ) -> capsulekit.Outcome: ...
    def once(self, key: str, action: Callable[[], object], **options: Unpack[capsulekit.OnceOptions]) -> object:
        """Runs `action` unless the key is done; await the result if it is async. See `OnceOptions`.

        Raises `ActionRunning` or `ActionInDoubt`. Whatever `action` raises is passed on, and leaves the key in doubt.
        """
        from capsulekit.ledger import keys, once

        context = self.context
        return once.once(context, keys.key_named(context, key), action, once.Policy.of(**options))

    def claim(
        self, key: str, *, lease: capsulekit.Duration = "10m", every: capsulekit.Duration | None = None
    ) -> capsulekit.Action:
        """Claims a key for an action done elsewhere. Raises `ActionDone`, `ActionRunning` or `ActionInDoubt`."""
        from capsulekit.ledger import transitions

        return transitions.claim_by_lease(self.context, key, lease, every)

    def done(self, key: str, result: str = "", *, token: str | None = None) -> capsulekit.Action:
        """Records that the action happened."""
        from capsulekit.ledger import keys, listing, transitions

        context = self.context
        return listing.Action.of(transitions.done(context, keys.key_named(context, key), result, token))

    def release(self, key: str, why: str = "", *, token: str | None = None, force: bool = False) -> capsulekit.Action:
        """Records that the action did not happen, so that it may run. Only `force` releases a key that is done."""
        from capsulekit.ledger import keys, listing, transitions

        context = self.context
        return listing.Action.of(transitions.release(context, keys.key_named(context, key), why, token, force=force))

    def actions(self, state: str | None = None, *, prefix: str = "", limit: int | None = None) -> capsulekit.Ledger:
        """Actions in doubt, then running, done and released ones; the latest first within each."""
        from capsulekit.ledger import listing

        return listing.listing(self.context, state, prefix, limit)

    def action(self, key: str) -> capsulekit.Action | None:
        """One key with its history."""
        from capsulekit.ledger import listing

        return listing.with_history(self.context, key)

    def export(self) -> Iterator[str]:
        """All that every agent has stored, as of one moment: JSON Lines, each with its line end."""
        from capsulekit.transfer.export import export

        apart = Workspace(self._paths, self._agent, patience=self._patience)  # the caller may write between two lines
        apart._url = self._url
        return export(apart.context.db)

    def import_(
        self, path: StrPath, *, embed: bool = True, progress: capsulekit.Progress | None = None
    ) -> capsulekit.Imported:
        """Adds what the store lacks from an export, or from a file of bare memories: all of it or none."""
        from capsulekit.transfer.importing import import_file

        return import_file(self.context, user_path(path), progress, embed=embed)

    def restore(self, file: StrPath | None = None, *, afresh: bool = False) -> capsulekit.Restored:
        """Merges in a store that has vanished or was left behind, or the SQLite store in `file`.

        With `afresh` it does without them, and their actions may run again.
        """
        from capsulekit.transfer.restore import restore

        return restore(self.context, user_path(file) if file else None, afresh=afresh)

    def close(self) -> None:
        """Closes this thread's connection to the store. The next verb opens a new one."""
        for db in list(self._stores.values()):
            db.close()
        if self._for_all_projects:
            self._for_all_projects.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _wake(self, context: Context, record: bool, instance: Instance) -> capsulekit.Wake:
        from capsulekit.wake.deliver import wake

        if record:
            self._merge_worktree_stores(context)
        return wake(context, record=record, instance=instance)

    def _merge_worktree_stores(self, context: Context) -> None:
        from capsulekit.store.side_stores import in_worktrees

        if in_worktrees(self._paths):
            from capsulekit.transfer.restore import merge_small_worktree_stores

            merge_small_worktree_stores(context)

    @classmethod
    def _of_all_projects(cls, patience: float = 30) -> Self:
        folder = user_data.everywhere_folder()
        workspace = cls(folder, patience=patience, kept_in=folder)
        if not workspace._paths.config.exists():
            replace(workspace._paths.config, "")
        return workspace

    def _everywhere(self) -> Workspace:
        """The workspace of the memories for all projects."""
        if self._for_all_projects is None:
            self._for_all_projects = Workspace._of_all_projects(self._patience)
        return self._for_all_projects

    def _everywhere_if_any(self) -> Context | None:
        folder = user_data.everywhere_folder()
        return self._everywhere().context if folder != self.home and folder.is_dir() else None

    def _holder_of(self, memory_id: str) -> Workspace:
        from capsulekit.memory.records import with_id

        personal = self.context.everywhere() if memory_id else None
        return self._everywhere() if personal and with_id(personal, memory_id.removeprefix("memory ")) else self

    def _checked(self) -> Self:
        """Raises now what is wrong with the configuration, the agent or the store's address."""
        _ = self.context
        return self

    def _config(self) -> Config:
        from capsulekit.config.parsing import parse

        if not self._paths.config.exists():
            raise no_workspace(f"in {self._paths.config.parent}")
        text, parsed = read_handwritten(self._paths.config), self._parsed
        if parsed is None or parsed[0] != text:
            parsed = self._parsed = text, parse(text)
        return parsed[1]

    def _context(self, essentials: Essentials, read_config: Callable[[], Config]) -> Context:
        from capsulekit.config.context import Context
        from capsulekit.store.opening import open_store

        agent = self._agent or essentials.first_agent
        if agent != essentials.first_agent and agent not in essentials.agents:
            raise BadInput(f"{unknown('agent', agent, essentials.agents)} To add one, list it in [agent] others.")
        url = self._url or (read_config().store.url if essentials.has_store_url else None)
        address = url, essentials.store_workspace
        if address not in self._stores:
            self._stores[address] = open_store(self._paths, *address, self._patience)
        db = self._stores[address]
        db.follow_file()
        names_a_server = essentials.store_workspace is not None
        context = Context(self._paths, agent, essentials.first_agent, db, read_config, self._approved_only)
        # A store on a server may have other readers, who must not see the user's own memories in a wake's history.
        everywhere = context.everywhere if url else self._everywhere_if_any
        return context._replace(names_a_server=names_a_server, everywhere=everywhere)


def _recall(
    context: Context, query: str, limit: int, now: capsulekit.When | None, options: capsulekit.RecallOptions
) -> capsulekit.Recalled:
    from capsulekit.index.catch_up import catch_up
    from capsulekit.memory.ageing import count_as_used
    from capsulekit.recall.lookup import recall
    from capsulekit.recall.options import Asked

    asked = Asked.of(context, query, limit, now, options)
    recalled = recall(context, asked, catch_up(context, query))
    if options.get("record", True):
        count_as_used(context, [hit.memory for hit in recalled.hits])
    return recalled


def _recall_if_sound(
    other: Workspace, query: str, limit: int, now: capsulekit.When | None, options: capsulekit.RecallOptions
) -> capsulekit.Recalled:
    from capsulekit.recall.hits import Recalled

    try:
        return _recall(other.context, query, limit, now, options)
    except CapsuleError as error:
        return Recalled([], [], False, [f"nothing was searched, since {error}"])
