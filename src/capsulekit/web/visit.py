"""One request: what it asks for, whose workspace it is about, and the links and commands that go on from it."""

import re
import shlex
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import QueryParams

from capsulekit.config.paths import Paths
from capsulekit.errors import BadInput
from capsulekit.workspace import Workspace

PAGE = 50

Query = QueryParams
Values = dict[str, Any]  # for a template


def number(query: Query, name: str) -> int:
    if not re.fullmatch(r"[0-9]{0,7}", given := query.get(name, "")):
        raise BadInput(f"{name} must be a whole number below ten million. Correct the address.")
    return int(given or 0)


class Visit(NamedTuple):
    workspace: Workspace
    agent: str
    place: Mapping[str, str]  # what every link and form carries: the token, the project and the agent
    query: Query
    projects: Mapping[str, Paths]  # that the user can choose from

    def link(self, view: str, /, **query: object) -> str:
        return f"/{view}?" + urlencode({name: value for name, value in {**self.place, **query}.items() if value}, True)

    def here(self, view: str) -> str:
        """For a `back` parameter."""
        own = {key: value for key, value in self.query.items() if key not in (*self.place, "did", "all")}
        return f"{view}?{urlencode(own)}"

    def link_back(self, **more: str) -> str:
        """It is built anew, so that it cannot lead off the page."""
        view, _, rest = self.query.get("back", "").partition("?")
        own = {name: value for name, value in parse_qsl(rest) if name not in self.place}
        return self.link(view if re.fullmatch("[a-z]+", view) else "status", **(own | more))

    def pasteable(self, text: str) -> str:
        """With each command naming its workspace, since it may be pasted in any folder."""
        home = shlex.quote(str(self.workspace.paths.home))
        start = r"(?:^|(?<=&& ))" if text.startswith("capsule ") else r"(?<=`)"
        return re.sub(rf"{start}capsule (?!--home)", lambda _: f"capsule --home {home} ", text)
