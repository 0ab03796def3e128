"""The further verbs that our own command line, hooks, MCP server and page need. They are no public contract."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

import capsulekit
from capsulekit.config.essentials import Essentials, last_valid
from capsulekit.config.finding import Seeker, find_paths
from capsulekit.config.paths import (
    CAPSULE_FILE,
    HANDOFF_FILE,
    Paths,
    StrPath,
    starting_folder,
)
from capsulekit.errors import BadInput, CapsuleError, NoWorkspace
from capsulekit.sessions.instances import Instance, Unwritten
from capsulekit.workspace import Workspace

if TYPE_CHECKING:
    from capsulekit.config.schema import Config, Section
    from capsulekit.ledger.calls import Call, Ending, Holds, LookUp
    from capsulekit.ledger.once_command import Ran
    from capsulekit.runner.doctor import Diagnosis
    from capsulekit.store.memories import Entry
    from capsulekit.wake.preview import Preview


class InternalWorkspace(Workspace):
    is_borrowed = False

    @classmethod
    def open(
        cls, folder: StrPath | None, agent: str | None, *, approved_only: bool = False, seeker: Seeker = Seeker.COMMAND
    ) -> Self:
        return cls(find_paths(folder, seeker=seeker), agent, approved_only=approved_only)._checked()

    @classmethod
    def for_all_projects(cls) -> Self:
        return cls._of_all_projects()

    @classmethod
    @contextmanager
    def open_or_borrow(
        cls, folder: StrPath | None, agent: str | None, *, seeker: Seeker = Seeker.COMMAND
    ) -> Iterator[Self]:
        """The workspace; or if there is none, a view of the folder that leaves no file in it."""
        from tempfile import TemporaryDirectory

        with TemporaryDirectory() as scratch:
            paths = Paths.in_folder(starting_folder(folder).resolve(strict=True))
            try:
                found = cls(find_paths(folder, seeker=seeker), agent)._checked()
            except NoWorkspace:
                found = cls(paths, kept_in=Path(scratch))
                found.paths.config.touch()
                found.is_borrowed = True
            with found:
                yield found

    def as_agent(self, agent: str) -> Self:
        from copy import copy

        other = copy(self)
        other._agent = agent
        return other

    def seen_from(self, folder: Path) -> Self:
        """For an agent that works there, perhaps in another worktree."""
        from copy import copy

        other = copy(self)
        other._paths = self._paths.seen_from(folder)
        other.home = other._paths.project
        return other

    @property
    def paths(self) -> Paths:
        return self._paths

    @property
    def config(self) -> Config:
        return self._config()

    @property
    def agent_option(self) -> tuple[str, ...]:
        return self.context.agent_option

    def command(self, *words: str) -> str:
        return self.context.command(*words)

    def settling(self, step: str, key: str, *options: str) -> str:
        """The `ledger` command that settles this key."""
        from capsulekit.ledger.listing import settling

        return settling(self.context, step, key, *options)

    # For the command line.

    def run_once(self, key: str, command: Sequence[str], output: int, **options: Unpack[capsulekit.OnceOptions]) -> Ran:
        from capsulekit.ledger import keys, once, once_command

        context = self.context
        return once_command.run_once(context, keys.key_named(context, key), command, once.Policy.of(**options), output)

    def run_loops(
        self,
        command: Sequence[str],
        every: float,
        timeout: float,
        loops: int | None,
        log: Callable[[str], None],
        *,
        if_changed: bool,
        longest_rest: float | None,
    ) -> bool:
        from capsulekit.runner.loop import Runner

        settings = command, every, timeout, log, if_changed, longest_rest
        return Runner(lambda: self.context, *settings, before_a_wake=self._merge_worktree_stores).run(loops)

    def send_alerts(self, status: capsulekit.Status) -> list[str]:
        """Returns why any could not be sent."""
        from capsulekit.runner.alerts import send_alerts

        try:
            settings = self.config.alert
        except BadInput:
            return ["no alert was sent, since [alert] cannot be read. A runner still sends them."]
        if not (settings.command or settings.urls):
            raise BadInput('there is nowhere to send alerts. Add [alert] command = "..." or urls to capsule.toml.')
        return send_alerts(self.context, settings, status.problems)

    def set_loop_count(self, count: int) -> None:
        from capsulekit.runner.heartbeat import set_loop_count

        set_loop_count(self.context, count)

    def examine(self, hooks: Iterable[Diagnosis]) -> list[Diagnosis]:
        from capsulekit.runner.doctor import examine

        return examine(self.context, hooks)

    def approve(self, sections: list[Section]) -> None:
        """Lets hooks run these sources, and takes the present guards as the last valid ones."""
        from capsulekit.sources.approvals import approve

        approve(self._paths, sections)
        self.essentials()

    def unapproved(self) -> list[Section]:
        from capsulekit.sources.approvals import is_approved, needing_approval

        return [section for section in needing_approval(self.config) if not is_approved(self._paths, section)]

    # For the hooks and the MCP server. Those down to `finish_call` work while `capsule.toml` is broken.

    def essentials(self) -> Essentials:
        return last_valid(self._paths)

    def log_fault(self, fault: str) -> None:
        from capsulekit.system import faults

        faults.log(self._paths.state, fault)

    @contextmanager
    def logging_faults(self, lead_in: str = "") -> Iterator[None]:
        try:
            yield
        except (CapsuleError, OSError) as error:
            self.log_fault(f"{lead_in}{error}")

    def generated_files(self) -> tuple[Path, Path]:
        first = self.essentials().first_agent
        agent = self._agent or first
        return self._paths.generated(CAPSULE_FILE, agent, first), self._paths.generated(HANDOFF_FILE, agent, first)

    def claim_for_call(self, keys: list[str], call: Call, look_up: LookUp, holds: Holds) -> str | None:
        from capsulekit.ledger.guarded_calls import claim

        return claim(self._context(self.essentials(), self._config), keys, call, look_up, holds)

    def token_of_claim_in_steps(self, key: str) -> str | None:
        from capsulekit.ledger.guarded_calls import token_of_claim_in_steps

        return token_of_claim_in_steps(self._context(self.essentials(), self._config), key)

    def finish_call(self, keys: list[str], call: Call, ending: Ending | None, look_up: LookUp) -> None:
        from capsulekit.ledger.guarded_calls import finish

        finish(self._context(self.essentials(), self._config), keys, call, ending, look_up)

    def settle_open_calls(self, ended_transcript: str | None, look_up: LookUp) -> None:
        from capsulekit.ledger.guarded_calls import settle_open

        settle_open(self.context, ended_transcript, look_up)

    def wake_in_client(self, instance: Instance, most_bytes: int | None, program: str | None) -> capsulekit.Wake:
        context = self.context._replace(program=program)
        return self._wake(context.with_config(context.config.within(most_bytes)), True, instance)

    def has_read_its_wake(self, reader: int | None) -> bool:
        from capsulekit.runner.heartbeat import has_read_its_wake

        return has_read_its_wake(self.context, reader)

    def calling_session(self, named: Sequence[str], processes: Sequence[str], *, may_be_stale: bool) -> str | None:
        from capsulekit.sessions.threads import calling_session

        return calling_session(self.context, named, processes, may_be_stale=may_be_stale)

    def follow_transcript(self, path: Path) -> None:
        from capsulekit.wake.preparing import follow

        follow(self.context, path)

    def save_transcript(self, path: Path, instance: Instance, unwritten: Unwritten) -> str | None:
        from capsulekit.wake.preparing import save

        return save(self.context, path, instance, unwritten)

    def save_followed_transcripts(self) -> None:
        from capsulekit.wake.preparing import catch_up

        catch_up(self.context)
        self.keep_remember_lines(None, "")

    def keep_remember_lines(self, session: str | None, unwritten_reply: str) -> list[str]:
        """Returns what to tell the user of that session."""
        from capsulekit.memory.remember_lines import keep_remember_lines

        kept = keep_remember_lines(self.context, session, unwritten_reply)
        return [each.report for each in kept if each.session == session]

    def asks_for_remember_lines(self) -> bool:
        from capsulekit.memory.remember_lines import are_asked_for

        return are_asked_for(self.context, in_a_client=True)

    def what_it_replaced(self, memory: capsulekit.Memory) -> list[str]:
        """So that a correction that hit the wrong line is seen at once."""
        from capsulekit.store.memories import replaced_by

        older = replaced_by(self._holder_of(memory.capsule_id).context.db, [memory.capsule_id])
        return [f"It replaces {each.capsule_id[:8]}: {each.essence}" for each in older]

    def paths_of_transcripts(self) -> set[str]:
        from capsulekit.store import transcripts

        return transcripts.paths(self.context.db)

    def session_named(self, start: str) -> str:
        """By its id, or by the start of that."""
        from capsulekit.store import transcripts

        found = {row.session for row in transcripts.starting_with(self.context.db, start)}
        return found.pop() if len(found) == 1 and len(start) >= 8 else start

    def fetch_model(self) -> None:
        """Raises `ModelError`."""
        from capsulekit.index.model_files import locate

        if self.config.memory.hints and self.config.recall.model.lower() != "none":
            locate(self.context, insist=True)

    def done_outside(self, session: str) -> list[str]:
        from capsulekit.sessions.from_transcript import done_outside

        return done_outside(self.context, session)

    def touch_heartbeat_file(self) -> None:
        from capsulekit.runner.heartbeat import touch_heartbeat_file

        touch_heartbeat_file(self.context)

    def work_a_little(self) -> bool:
        from capsulekit.runner.upkeep import work_a_little

        return work_a_little(self.context)

    # For the page. None counts as a wake or an audit.

    def preview(self, instance: Instance, most_bytes: int | None, *, approved_only: bool) -> Preview:
        from capsulekit.wake.preview import preview

        context = self.context._replace(approved_only=approved_only)
        return preview(context.with_config(context.config.within(most_bytes)), instance)

    def agent_names(self) -> Sequence[str]:
        """Also while `capsule.toml` is broken. The one that it acts for is first."""
        names = last_valid(self._paths, logs_a_fault=False).agents
        return sorted(names, key=lambda name: name != self._agent)

    def memory_history(self, memory_id: str) -> list[capsulekit.Memory]:
        from capsulekit.memory.records import history

        return history(self._holder_of(memory_id).context, memory_id)

    def unrecorded_shadow(self) -> capsulekit.Shadow:
        from capsulekit.shadow.audit import audit

        return audit(self.context, record=False)

    def memory_timeline(self) -> list[Entry]:
        from capsulekit.store.memories import timeline

        return timeline(self.context.db, self.agent)

    def memories_with_ids(self, ids: Sequence[int]) -> list[capsulekit.Memory]:
        from capsulekit.memory.records import latest_first

        return latest_first(self.context.db, ids)

    def now(self) -> float:
        return self.context.db.now()
