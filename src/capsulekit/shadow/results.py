"""What an audit reports."""

from dataclasses import dataclass, field

from capsulekit.shadow.coverage import Sight
from capsulekit.shadow.survey import NotSurveyed


@dataclass(frozen=True)
class ShadowItem:
    location: str
    automated: Sight
    deliberate: Sight
    why: str
    fix: str  # where a section can close it, a [[section]] to paste
    risk: float  # from 0 to 1
    accepted: str | None = None  # the user's reason


@dataclass(frozen=True)
class Opinion:
    """One section: what it reads, and what it dropped."""

    encoder: str
    title: str
    reads: list[str]
    window: str
    shown: int
    over_limit: int
    over_budget: int
    failure: str | None


@dataclass(frozen=True)
class Shadow:
    items: list[ShadowItem]  # by risk
    total: int
    not_surveyed: list[NotSurveyed] = field(default_factory=list)
    opinions: list[Opinion] = field(default_factory=list)
    boot_order: list[str] = field(default_factory=list)
    overlap: float | None = None  # the share of the handoff that the capsule says too
    warnings: list[str] = field(default_factory=list)
