"""A source is one file and one line in the catalog."""

from msgspec import Struct

from capsulekit.sources import SOURCES, Reading, Scope
from capsulekit.workspace import Workspace


class TideSource(Struct):
    port: str

    @property
    def scope(self):
        return Scope([f"tide:{self.port}"], "the next high water")

    def __call__(self, request):
        return Reading([f"High water in {self.port} at noon"])


def test_one_that_declares_no_traits_needs_approval(site, monkeypatch):
    monkeypatch.setitem(SOURCES, "tide", f"{__name__}:TideSource")
    assert "at noon" in site.section(source="tide", port="Oban")[1]
    in_a_hook = Workspace(site.workspace.paths, approved_only=True)
    assert "UNKNOWN: it is new or changed" in in_a_hook.wake().text
    in_a_hook.approve()
    assert "UNKNOWN:" not in in_a_hook.wake().text
