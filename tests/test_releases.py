import json
import shutil

import pytest
from helpers import ROOT, Site

import capsulekit

RELEASES = pytest.mark.parametrize("kept", sorted((ROOT / "tests/releases").glob("*.*.*")), ids=lambda path: path.name)


def assert_whole(workspace, kept):
    """A later release may add fields and records, and lose none."""
    now = [json.loads(line) for line in workspace.export()]
    for record in list(map(json.loads, (kept / "export.jsonl").read_text().splitlines()))[1:-1]:
        assert any(other.items() >= record.items() for other in now), record
    text = workspace.wake().text
    assert all(part in text for part in ("Clear the refund queue", "Never mail the owner", "refund:88", "jackline"))
    assert not workspace.once("reply:4471", str).ran
    assert "1144" in workspace.recall("which port has the mail bridge?").hits[0].text
    memory = next(each for each in workspace.memories().memories if each.essence == "Replace the port jackline")
    assert any("chafed through" in line.text for line in workspace.show(memory.capsule_id, around=0).lines)


@RELEASES
def test_the_store_of_every_release_opens_whole(tmp_path, kept):
    (tmp_path / ".capsule").mkdir()
    shutil.copy(kept / "store.db", tmp_path / ".capsule")
    shutil.copy(kept / "capsule.toml", tmp_path)
    assert_whole(capsulekit.open(tmp_path), kept)


@RELEASES
def test_the_export_of_every_release_imports_whole(tmp_path, postgres, kept):
    workspace = Site(tmp_path, postgres).workspace
    workspace.import_(kept / "export.jsonl")
    assert_whole(workspace, kept)
