"""Continuity for AI agents that lose their context."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from capsulekit.conversation import Conversation as Conversation
    from capsulekit.errors import ActionDone as ActionDone
    from capsulekit.errors import ActionInDoubt as ActionInDoubt
    from capsulekit.errors import ActionRefused as ActionRefused
    from capsulekit.errors import ActionRunning as ActionRunning
    from capsulekit.errors import BadInput as BadInput
    from capsulekit.errors import CapsuleError as CapsuleError
    from capsulekit.errors import LedgerIncomplete as LedgerIncomplete
    from capsulekit.errors import ModelError as ModelError
    from capsulekit.errors import NotStarted as NotStarted
    from capsulekit.errors import NoWorkspace as NoWorkspace
    from capsulekit.errors import StaleClaim as StaleClaim
    from capsulekit.errors import StoreError as StoreError
    from capsulekit.ingest.files import Problem as Problem
    from capsulekit.ledger.listing import Action as Action
    from capsulekit.ledger.listing import Change as Change
    from capsulekit.ledger.listing import Ledger as Ledger
    from capsulekit.ledger.once import OnceOptions as OnceOptions
    from capsulekit.ledger.once import Outcome as Outcome
    from capsulekit.memory.notes import Note as Note
    from capsulekit.memory.records import Memories as Memories
    from capsulekit.memory.records import Memory as Memory
    from capsulekit.memory.remember import RememberOptions as RememberOptions
    from capsulekit.people import People as People
    from capsulekit.recall.hints import Hint as Hint
    from capsulekit.recall.hits import Hit as Hit
    from capsulekit.recall.hits import Recalled as Recalled
    from capsulekit.recall.options import RecallOptions as RecallOptions
    from capsulekit.recall.options import When as When
    from capsulekit.runner.doctor import Diagnosis as Diagnosis
    from capsulekit.runner.status import AgentStatus as AgentStatus
    from capsulekit.runner.status import Loop as Loop
    from capsulekit.runner.status import Status as Status
    from capsulekit.runner.status import Trouble as Trouble
    from capsulekit.runner.upkeep import Consolidated as Consolidated
    from capsulekit.runner.upkeep import Ingested as Ingested
    from capsulekit.sessions.instances import Start as Start
    from capsulekit.sessions.session_list import Given as Given
    from capsulekit.sessions.session_list import Session as Session
    from capsulekit.sessions.session_list import Sessions as Sessions
    from capsulekit.sessions.show import Line as Line
    from capsulekit.sessions.show import Passage as Passage
    from capsulekit.shadow.results import Found as Found
    from capsulekit.shadow.results import NotSurveyed as NotSurveyed
    from capsulekit.shadow.results import Opinion as Opinion
    from capsulekit.shadow.results import Shadow as Shadow
    from capsulekit.shadow.results import ShadowItem as ShadowItem
    from capsulekit.shadow.results import Trace as Trace
    from capsulekit.sources import Reading as Reading
    from capsulekit.sources import Request as Request
    from capsulekit.system.clock import Duration as Duration
    from capsulekit.system.clock import Progress as Progress
    from capsulekit.text.remember_line import StreamedReply as StreamedReply
    from capsulekit.transfer.erasing import Forgotten as Forgotten
    from capsulekit.transfer.erasing import Redacted as Redacted
    from capsulekit.transfer.merge import Imported as Imported
    from capsulekit.transfer.restore import Restored as Restored
    from capsulekit.wake.cold_boot import Check as Check
    from capsulekit.wake.cold_boot import Finding as Finding
    from capsulekit.wake.deliver import SectionReport as SectionReport
    from capsulekit.wake.deliver import Wake as Wake
    from capsulekit.wake.generated_files import Handoff as Handoff
    from capsulekit.wake.turns import Turn as Turn
    from capsulekit.workspace import Workspace as Workspace
    from capsulekit.workspace import init as init
    from capsulekit.workspace import open as open  # noqa: A004


@cache
def _modules() -> dict[str, str]:
    """By each name that is listed above, its module."""
    from pathlib import Path  # it is slower to load than all of this file

    lines = map(str.split, Path(__file__).read_text(encoding="utf-8").splitlines())
    return {words[3]: words[1] for words in lines if words[:1] == ["from"] and words[4:5] == ["as"]}


def __getattr__(name: str) -> object:
    """Loads a name on first use, so that a short-lived command pays only for the modules it needs."""
    if name == "__all__":
        return list(_modules())
    if name not in _modules():
        raise AttributeError(f"module 'capsulekit' has no attribute {name!r}")
    return getattr(import_module(_modules()[name]), name)
