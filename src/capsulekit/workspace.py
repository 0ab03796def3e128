"""The front door: one short method for each verb. Each imports its own machinery, so a quick verb stays quick.

Annotations name their types as `capsulekit.Name`, which loads them only for a program that asks.
"""

from __future__ import annotations

import json
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack, overload

import capsulekit
from capsulekit.config import user_data
from capsulekit.config.context import Opener
from capsulekit.config.essentials import last_valid
from capsulekit.config.finding import Seeker, find_paths, known_workspaces, named_paths
from capsulekit.config.paths import STATE_FOLDER, STORE_FILE, Paths, StrPath, starting_folder
from capsulekit.conversation import Conversation
from capsulekit.errors import BadInput, CapsuleError
from capsulekit.sessions.instances import ANY_INSTANCE, Instance
from capsulekit.system.files import make_private_folder, replace, user_path
from capsulekit.system.worktrees import in_linked_worktrees, in_main_worktree

if TYPE_CHECKING:
    from capsulekit.config.context import Context
    from capsulekit.config.schema import Config, Section
    from capsulekit.memory.grounds import Grounds
    from capsulekit.memory.records import About
    from capsulekit.starter import Started
    from capsulekit.wake.deliver import Preview

# The methods that only our own ways in use. The reference leaves them out.
NOT_PUBLIC = {"checked", "command", "fetch_model", "for_audience", "remarks_on", "session_named", "transcript_paths"}
NOT_PUBLIC |= {"about", "agents", "places_in_wake", "preview", "preview_shadow", "remarks_on_pins", "unapproved"}


def init(folder: StrPath = ".", *, agent: str | None = None, from_file: StrPath | None = None) -> Workspace:
    """Starts a workspace in `folder`, or opens the one that is there. `from_file` is a hand-kept state file."""
    start(folder, agent, from_file)
    return open(folder, agent=agent)


def start(folder: StrPath | None, agent: str | None, from_file: StrPath | None = None) -> Started:
    """The first half of `init`. It tells what it did."""
    from capsulekit import starter

    agent = agent or os.environ.get("CAPSULE_AGENT")
    return starter.start(starting_folder(folder), agent, Path(from_file) if from_file else None)


def open(folder: StrPath | None = None, *, agent: str | None = None) -> Workspace:  # noqa: A001
    """Opens the workspace in `folder`, else in `CAPSULE_HOME`, else the nearest one upward, else the personal one."""
    return Workspace(find_paths(folder, seeker=Seeker.PROGRAM), agent).checked()


class Workspace:
    """One agent's view of a workspace. It may be shared between threads, and follows edits to `capsule.toml`."""

    def __init__(
        self, paths: Paths, agent: str | None = None, *, patience: float = 30, approved_only: bool = False
    ) -> None:
        """`patience` is how many seconds to wait for a busy store. Programs call `capsulekit.open` instead."""
        if paths.is_held and not paths.approved_config.exists():
            _take_over_from_0_2(paths)
        self.paths, self.home = paths, paths.project
        self.opener = Opener(paths, agent, patience, approved_only=approved_only, on_upgrade=_take_over_from_0_1)

    @property
    def context(self) -> Context:
        """What the layers below work with. Like `opener` and the methods in `NOT_PUBLIC`, it is no public contract."""
        return self.opener.context()

    @property
    def config(self) -> Config:
        return self.opener.config()

    @property
    def agent(self) -> str:
        return self.context.agent

    def agents(self) -> list[str]:
        """The declared ones, also while `capsule.toml` is broken. The one that it acts for is first."""
        return sorted(last_valid(self.paths, logs_a_fault=False).agents, key=lambda name: name != self.opener.agent)

    def checked(self) -> Self:
        """Raises now what is wrong with the configuration, the agent or the store's address."""
        self.opener.context()
        return self

    def command(self, *words: str) -> str:
        """A `capsule` command line that acts for this agent, ready to paste."""
        return self.context.command(*words)

    def approve(self) -> None:
        """Approves all in `capsule.toml` that runs code, reads outside the project or sends text away, as it is now."""
        from capsulekit.sources.approvals import approve

        approve(self.paths, self.config)
        last_valid(self.paths)  # the present guards outlast a later fault in the file

    def unapproved(self) -> list[Section]:
        from capsulekit.sources.approvals import is_approved, needing_approval

        return [each for each in needing_approval(self.paths, self.config) if not is_approved(self.paths, each)]

    def for_audience(self, name: str) -> Workspace:
        """Where a group or another person has its memory: apart from this one, which is the user's and has no name."""
        if not name:
            return self
        paths = self.paths.of_audience(name)
        if not paths.config.exists():
            from capsulekit.index.model_files import lend

            make_private_folder(self.paths.state)
            replace(paths.config, f"[recall]\nmodel = {json.dumps(lend(self.context, paths), ensure_ascii=False)}\n")
        return Workspace(paths, approved_only=True)

    def conversation(self, session: str | None = None) -> Conversation:
        """One session of the agent, by an id of your choice."""
        if not isinstance(session, str | None):
            raise BadInput(f"a conversation's id is a text, and this is {session!r:.40}. Give one, as with `str`.")
        return Conversation(self.opener, Instance(session))

    def wake(self, *, record: bool = True, session: str | None = None) -> capsulekit.Wake:
        """Rebuilds both files and returns the boot text. With `record`, this counts a loop and beats the heartbeat.

        The handoff is that of `session` if it has one, else the latest of this branch and worktree.
        """
        return self.conversation(session).start(None, record=record)

    def preview(self, instance: Instance = ANY_INSTANCE, *, approved_only: bool = False) -> Preview:
        """What that instance would be given now, beside the last wake. Changes nothing."""
        from capsulekit.wake.deliver import preview

        return preview(self.context._replace(approved_only=approved_only), instance)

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

        if session and str(kind).lower() == "rule":
            from capsulekit.memory.remember import checked_source

            checked_source(self.context, text, self._grounds(text, session), overrules=True)
        return notes.write(self.context, kind, text, why, ttl, session, on)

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
        from capsulekit.wake.generated_files import handoff

        if transcript is None:
            return handoff(self.context, session)
        if session:
            raise BadInput("give a transcript or a session, not both: a transcript has its own session.")
        from capsulekit.wake.preparing import hand_off, keep_remember_lines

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

    def given(self, session: str) -> list[capsulekit.Given]:
        """Each start, hint, cue and held call that a session was given, in order."""
        from capsulekit.sessions.session_list import given_to

        return given_to(self.context, self.session_named(session))

    def session_named(self, start: str) -> str:
        """By its id, or by the start of that."""
        from capsulekit.store import transcripts

        found = {row.session for row in transcripts.starting_with(self.context.db, start)}
        return found.pop() if len(found) == 1 and len(start) >= 8 else start

    def transcript_paths(self) -> set[str]:
        """Of the files that were taken in."""
        from capsulekit.store import transcripts

        return transcripts.paths(self.context.db)

    def show(self, ref: str, *, around: int = 3) -> capsulekit.Passage:
        """The transcript around a pointer, or around the line that a memory cites. For a session, its outline."""
        from capsulekit.recall.passage import passage

        return passage(self.context, ref, around)

    def remember(
        self, essence: str, *, everywhere: bool = False, **options: Unpack[capsulekit.RememberOptions]
    ) -> capsulekit.Memory:
        """Stores a memory; it is on disk when this returns. See `RememberOptions`.

        With `everywhere`, it is kept in the user's data folder, and all of the user's projects are given it.
        """
        from capsulekit.index.by_words import index_backlog
        from capsulekit.memory.remember import remember

        cites, target = options.get("ref") or options.get("quote"), options.get("replaces") or ""
        if everywhere and cites:
            raise BadInput("a memory for all projects cannot cite the transcript of one. Leave out the ref and quote.")
        context = self.opener.for_all_projects() if everywhere else self._holder_of(target)
        if cites or target:
            index_backlog(context)
        return remember(context, essence, self._grounds(essence, options.get("session")), **options)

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
        from capsulekit.index.catch_up import catch_up
        from capsulekit.memory.ageing import count_as_used
        from capsulekit.recall.hits import Recalled, answered
        from capsulekit.recall.options import Asked
        from capsulekit.recall.search import recall, together

        def search(context: Context) -> Recalled:
            found = recall(context, Asked.of(context, query, limit, now, options), catch_up(context, query))
            if options.get("record", True):
                count_as_used(context, [hit.memory for hit in found.hits])
            return found

        def search_if_sound(other: Callable[[], Context]) -> Recalled:
            try:
                return search(other())
            except CapsuleError as error:
                return Recalled([], [], False, [f"nothing was searched, since {error}"])

        context, model = self.context, None
        if everywhere:
            self.opener.require_the_user()
        if answer:
            from capsulekit.memory.chat_model import ChatModel

            model = ChatModel.for_answers(context.config.llm)
        recalled, others = search(context), {}
        if context.everywhere():
            others["your memory for all projects"] = search_if_sound(self.opener.for_all_projects)
        for paths in map(named_paths, known_workspaces() if everywhere else ()):
            if paths.state != self.paths.state and not user_data.is_excluded(paths.project):
                with Workspace(paths._replace(is_apart=True)) as other:
                    others[str(paths.project)] = search_if_sound(other.opener.context)
        recalled = together(recalled, others, limit)
        return answered(model, query, recalled) if model else recalled

    def hint(self, prompt: str, session: str | None = None) -> capsulekit.Hint:
        """The few memories that bear on a prompt, and often none. A `session` gets each once between two wakes."""
        return self.conversation(session).hint(prompt)

    def memories(
        self,
        *,
        tag: str | None = None,
        trajectory: str | None = None,
        key: str | None = None,
        pinned: bool = False,
        everything: bool = False,
        distilled: bool = True,
        everywhere: bool = False,
        state: str | None = None,
        until: capsulekit.When | None = None,
        limit: int | None = None,
    ) -> capsulekit.Memories:
        """Current memories, the latest first. With `everything` or `key`, superseded and archived ones too.

        With `everywhere`, only those that were written for all projects. Without `distilled`, only written ones.
        """
        from capsulekit.memory.records import listing
        from capsulekit.recall.options import time_of
        from capsulekit.store.memories import Wanted

        context = self.opener.for_all_projects() if everywhere else self.context
        wanted = Wanted(tag, trajectory, key, pinned, everything, distilled, state, time_of(until, end_of_day=True))
        return listing(context, wanted, limit)

    def history(self, memory_id: str) -> list[capsulekit.Memory]:
        """A memory, and then its earlier and later versions."""
        from capsulekit.memory.records import history

        return history(self._holder_of(memory_id), memory_id)

    def about(self, memory_id: str) -> About:
        """A memory with its family, its cues, what has become of its code, and when it was last given."""
        from capsulekit.memory.records import about

        return about(self.context, memory_id)

    def places_in_wake(
        self, memories: Sequence[capsulekit.Memory], instance: Instance = ANY_INSTANCE
    ) -> dict[str, str]:
        """By id, whether each "stands" in that instance's next wake, or has "no room" or its "code gone"."""
        from capsulekit.memory.records import places_in_wake
        from capsulekit.wake.deliver import memories_given

        return places_in_wake(self.context, memories, memories_given(self.context, instance))

    def remarks_on(self, memory: capsulekit.Memory) -> list[str]:
        """What its writer should know: what it replaced, an older one that it is like, and if its pin does not fit."""
        from capsulekit.memory.records import remarks_on
        from capsulekit.memory.sharing import remarks_on_sharing

        remarks = remarks_on(self._holder_of(memory.capsule_id), memory)
        return [*remarks, *remarks_on_sharing(self.context), *self.remarks_on_pins(memory)]

    def remarks_on_pins(self, *memories: capsulekit.Memory) -> list[str]:
        """Of those that are pinned, and that the next wake will lack all the same."""
        pins = [each for each in memories if each.pinned]
        places = self.places_in_wake(pins) if pins else {}
        advice = "Unpin or shorten others, or raise [budget]."
        return [f"Wake has no room for {each[:8]}. {advice}" for each in places if places[each] == "no room"]

    def set_cue(self, memory_id: str, cue: str | None) -> capsulekit.Memory:
        """States the command or the path at which a memory is due, or with None takes that back."""
        from capsulekit.memory.remember import set_cue

        return set_cue(self._holder_of(memory_id), memory_id, cue)

    def pin(self, memory_id: str) -> capsulekit.Memory:
        """Has every wake give this memory."""
        from capsulekit.memory.remember import set_pin

        return set_pin(self._holder_of(memory_id), memory_id, pinned=True)

    def unpin(self, memory_id: str) -> capsulekit.Memory:
        """Lifts the pin. The memory stays."""
        from capsulekit.memory.remember import set_pin

        return set_pin(self._holder_of(memory_id), memory_id, pinned=False)

    def share(self, *memory_ids: str) -> capsulekit.Memories:
        """Writes these memories into a marked part of the project's `AGENTS.md`, for the team. It commits nothing."""
        from capsulekit.memory.sharing import share

        return share(self.context, memory_ids)

    def forget(self, target: str, *more: str) -> capsulekit.Forgotten:
        """Erases a memory, given its id; a turn, given a pointer into it; or a transcript, given its name."""
        from capsulekit.transfer.erasing import forget

        forgotten = forget(self.context, [target, *more])
        self.wake(record=False)  # the generated files were deleted
        return forgotten

    def redact(self, secret: str | None = None) -> capsulekit.Redacted:
        """Masks this text in all that is stored, for every agent. With none, all that looks like a secret today."""
        from capsulekit.transfer.erasing import erase_secret

        redacted = erase_secret(self.context, secret)
        self.wake(record=False)
        return redacted

    def consolidate(self, *, progress: capsulekit.Progress | None = None) -> capsulekit.Consolidated:
        """Finishes pending distilling and embedding, promotes notes, archives idle memories, and applies retention."""
        from capsulekit.runner.upkeep import consolidate

        return consolidate(self.context, progress)

    def fetch_model(self) -> None:
        """Downloads the embedding model if hints need it, since a hook never does. Raises `ModelError`."""
        from capsulekit.index.model_files import locate

        if self.config.memory.hints and self.config.recall.model.lower() != "none":
            locate(self.context, insist=True)

    def run(
        self,
        command: Sequence[str],
        *,
        every: float,
        timeout: float,
        loops: int | None = None,
        if_changed: bool = False,
        longest_rest: float | None = None,
        log: Callable[[str], None] = print,
    ) -> bool:
        """Starts the command loop after loop, each time with the wake text. Returns whether any loop did not fail."""
        from capsulekit.runner.loop import Runner, Schedule

        return Runner(self, command, Schedule(every, timeout, if_changed, longest_rest), log).run(loops)

    def check(self) -> capsulekit.Check:
        """The cold-boot test, and the check of every incident."""
        from capsulekit.shadow.incidents import reopened
        from capsulekit.wake.cold_boot import Check, cold_boot

        return Check([*cold_boot(self.context), *reopened(self.context)])

    def status(self) -> capsulekit.Status:
        """Each agent's state and latest loops, and every problem. It runs no source, and changes nothing."""
        from capsulekit.runner.status import status

        declared = last_valid(self.paths, logs_a_fault=False).agents
        return status(self.opener.last_valid_context(logs_a_fault=False), declared)

    def alert(self, status: capsulekit.Status) -> list[str]:
        """Tells `[alert]` of each problem that is new or over. Returns why any could not be sent."""
        from capsulekit.runner.alerts import send_alerts

        try:
            settings = self.config.alert
        except BadInput:
            return ["no alert was sent, since [alert] cannot be read. A runner still sends them."]
        if not (settings.command or settings.urls):
            raise BadInput('there is nowhere to send alerts. Add [alert] command = "..." or urls to capsule.toml.')
        return send_alerts(self.context, settings, status.problems)

    def shadow(
        self, *places: StrPath, script: str | None = None, transcript: StrPath | None = None, drill: bool = False
    ) -> capsulekit.Shadow:
        """Where the encoders are blind. `places` are surveyed too. A `script` is run, with its side effects."""
        from capsulekit.shadow.audit import shadow

        return shadow(
            self.context, list(map(str, places)), script, user_path(transcript) if transcript else None, drill
        )

    def preview_shadow(self) -> capsulekit.Shadow:
        """The same audit, but the next wake is not told of it."""
        from capsulekit.shadow.audit import audit

        return audit(self.context, record=False)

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
        from capsulekit.ledger.once import Policy, once

        return once(self.context, key, action, Policy.of(**options))

    def claim(
        self, key: str, *, lease: capsulekit.Duration = "10m", every: capsulekit.Duration | None = None
    ) -> capsulekit.Action:
        """Claims a key for an action done elsewhere. Raises `ActionDone`, `ActionRunning` or `ActionInDoubt`."""
        from capsulekit.ledger import transitions

        return transitions.claim_by_lease(self.context, key, lease, every)

    def done(
        self, key: str, result: str = "", *, token: str | None = None, attempt: str | None = None
    ) -> capsulekit.Action:
        """Records that the action happened. Raises `StaleClaim` if `token` or `attempt` is of an earlier claim."""
        from capsulekit.ledger import keys, transitions

        return transitions.done(self.context, keys.key_named(self.context, key), result, token, attempt)

    def release(
        self, key: str, why: str = "", *, token: str | None = None, attempt: str | None = None, force: bool = False
    ) -> capsulekit.Action:
        """Records that the action did not happen, so that it may run. Only `force` releases a key that is done."""
        from capsulekit.ledger import transitions

        return transitions.release(self.context, key, why, token, attempt, force=force)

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

        return export(self.opener.apart().context().db)  # the caller may write between two lines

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
        self.opener.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _grounds(self, text: str, session: str | None) -> Grounds:
        """The turn that is under way has not been saved yet."""
        from capsulekit.memory.remember import grounds_in

        if session:
            from capsulekit.wake.preparing import catch_up

            catch_up(self.context)
        return grounds_in(self.context, session, text)

    def _holder_of(self, memory_id: str) -> Context:
        from capsulekit.memory.records import holder_of

        return holder_of(self.context, memory_id)


def _take_over_from_0_2(paths: Paths) -> None:
    from capsulekit.sources.approvals import take_over_from_0_2

    with suppress(CapsuleError, OSError):  # it is tried again once the file is sound and the folder can be written
        take_over_from_0_2(paths)


def _take_over_from_0_1(context: Context) -> None:
    """Part of the store's migration. That release gave each worktree a store, and recorded approval in another way."""
    paths = context.paths
    if not paths.is_personal and paths.approved_sources.exists() and not paths.approved_config.exists():
        _take_over_from_0_2(paths)
    folders = in_linked_worktrees(paths.project) if in_main_worktree(paths.project) == paths.main else []
    if stores := [store for each in folders if (store := each / STATE_FOLDER / STORE_FILE).is_file()]:
        from capsulekit.transfer.restore import merge_store

        for store in (each for each in stores if not each.samefile(paths.store)):
            merge_store(context, store)
