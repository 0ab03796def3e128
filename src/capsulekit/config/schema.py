"""The tables and keys of `capsule.toml`."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct, structs

from capsulekit.errors import BadInput, choose
from capsulekit.system.clock import seconds

DEFAULT_AGENT = "main"
ROLES = ("identity", "procedure", "people", "priority", "state", "rules")
PARTS = ("capsule", "actions", "handoff", "mood")

Port = Annotated[int, Meta(ge=1, le=65535)]


class Agents(Struct):
    name: str = DEFAULT_AGENT
    others: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in self.names:
            if not re.fullmatch(r"\w[\w .-]{0,39}", name):
                raise BadInput(f"{name[:80]!r} cannot name an agent. Use up to 40 letters, digits, '.', '_' or '-'.")

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((self.name, *self.others)))


class Budget(Struct):
    lines: Annotated[int, Meta(ge=3)] = 99
    bytes: Annotated[int, Meta(ge=300)] = 9500
    memories: Annotated[int, Meta(ge=0)] = 7000  # the bytes that pins and standing memories may take


class Boot(Struct):
    order: tuple[str, ...] = PARTS

    def __post_init__(self) -> None:
        self.order = tuple(dict.fromkeys(entry.lower() if entry.lower() in PARTS else entry for entry in self.order))


class Guard(Struct):
    tool: Annotated[str, Meta(min_length=1)]
    key: Annotated[str, Meta(min_length=1, max_length=200)]
    match: str | None = None

    def __post_init__(self) -> None:
        try:
            groups = re.compile(self.match or "").groupindex
        except (re.error, RecursionError, OverflowError) as error:
            raise BadInput(f"'match' is not a regular expression: {error}. Write it in single quotes.") from None
        for name in re.findall(r"\{([\w.-]+)\}", self.key) if self.tool.lower() == "shell" else ():
            if name not in (*groups, "command"):
                raise BadInput(f"the key uses {{{name}}}, so 'match' needs a group (?P<{name}>...).")


class StoreSettings(Struct):
    url: str | None = None
    workspace: Annotated[str, Meta(min_length=1, max_length=200)] | None = None


class MemorySettings(Struct):
    remember_lines: bool | None = None  # None: in a connected client, but not under `capsule run`
    hints: bool = True
    cues: bool = True
    hold_calls: bool = True
    trajectories: dict[str, tuple[str, ...]] = {}  # each with example sentences, or words that mark it
    archive_after: str | float = "90d"
    retention: str | float | None = None

    def __post_init__(self) -> None:
        for duration in {self.archive_after, self.retention} - {None}:
            seconds(duration or 0)


class RecallSettings(Struct):
    model: Annotated[str, Meta(min_length=1)] = "Xenova/all-MiniLM-L6-v2"


class ShadowSettings(Struct):
    places: tuple[str, ...] = ()  # surveyed beside the workspace: paths and postgresql:// URLs
    accepted: dict[str, str] = {}  # location: reason


class Alert(Struct):
    command: str = ""
    urls: tuple[str, ...] = ()


class Llm(Struct):
    url: str | None = None
    model: str | None = None
    api_key_env: str | None = None
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 120
    command: tuple[str, ...] = ()
    max_calls: Annotated[int, Meta(ge=1)] | None = None  # in one run; a command has a default

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url) or bool(self.url) != bool(self.model):
            raise BadInput("give either 'url' and 'model', or a 'command' such as [\"claude\", \"-p\"].")


class Section(Struct):
    """One headed part of the boot capsule. `options` holds the keys that belong to its source."""

    title: Annotated[str, Meta(min_length=1, max_length=200)]
    role: str = "state"
    agents: tuple[str, ...] = ()
    text: str | None = None
    file: str | None = None
    source: str | None = None
    limit: Annotated[int, Meta(ge=1)] | None = None
    timeout: Annotated[float, Meta(gt=0, le=600)] = 3
    weight: Annotated[float, Meta(gt=0, le=100)] = 1  # in the sharing of what space is left
    only_if_wrong: bool = False
    options: dict[str, Any] = {}

    def __post_init__(self) -> None:
        self.role = choose("role", self.role, ROLES)
        self.title = " ".join(self.title.split())
        self.source = self.source and self.source.strip().lower()
        if [self.text, self.file, self.source].count(None) != 2:
            raise BadInput("give exactly one of 'text', 'file' and 'source'.")


SECTION_KEYS = tuple(key for key in Section.__struct_fields__ if key != "options")


class Config(Struct):
    agent: Agents
    budget: Budget
    boot: Boot
    index: dict[str, str]
    section: list[Section]
    guard: list[Guard]
    store: StoreSettings
    memory: MemorySettings
    recall: RecallSettings
    shadow: ShadowSettings
    llm: Llm | None
    alert: Alert

    def within(self, most_bytes: int | None) -> "Config":
        """With a budget that a client can take whole."""
        if most_bytes is None or self.budget.bytes <= most_bytes:
            return self
        return structs.replace(self, budget=structs.replace(self.budget, bytes=most_bytes))

    def held_to(self, approved: "Config") -> "Config":
        """With the tables that run code, read outside the project or send text away as they were approved."""
        return structs.replace(
            self,
            llm=self.llm and approved.llm,
            alert=approved.alert if self.alert.command or self.alert.urls else self.alert,
            store=approved.store,
            recall=self.recall if self.recall.model.lower() == "none" else approved.recall,
            shadow=ShadowSettings(approved.shadow.places, self.shadow.accepted),
        )

    def tables_unlike(self, other: "Config") -> list[str]:
        return [name for name in self.__struct_fields__ if getattr(self, name) != getattr(other, name)]

    def sections_of(self, agent: str) -> list[Section]:
        return [section for section in self.section if not section.agents or agent in section.agents]
