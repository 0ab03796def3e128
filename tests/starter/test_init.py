import re
import stat

from helpers import SHARED, needs_shared

import capsulekit

STATE = (
    """# Shop state

## Mission
Answer the shop's mail.

## Rules
- Never share the key sk-ant-abcdefghijklmnop1234.
- Quote with \"\"\" and C:\\paths.

## Next
"""
    + "".join(f"- task {n}\n" for n in range(40))
    + "\n## Log\n"
    + "".join(f"### 2026-01-{n:02}\nOld news.\n" for n in range(1, 29))
)


def test_init_notices_git_and_databases_and_its_files_stay_out_of_git(site):
    (site.home / "capsule.toml").unlink()
    site.git("init")
    site.write(".gitignore", "*.log")
    site.database("data/orders.bin", 'CREATE TABLE "open orders" (id); INSERT INTO "open orders" VALUES (7)')
    site.database("node_modules/x/cache.db", "CREATE TABLE junk (id)")
    site.run("init")
    assert "## Repository" in site.run("wake").stdout
    assert site.git("status", "--porcelain").split()[1::2] == [".gitignore", "capsule.toml", "data/", "node_modules/"]
    assert stat.S_IMODE((site.home / ".capsule").stat().st_mode) == 0o700

    text = (site.home / "capsule.toml").read_text()
    assert "junk" not in text
    site.write("capsule.toml", re.sub(r"(?m)^# (\[\[|\w+ = )", r"\1", text))
    assert "- id=7" in site.wake()
    site.workspace.note("priority", "Start")
    assert site.workspace.check().findings == []


def test_init_leaves_an_existing_workspace_alone(site):
    before = [(site.home / name).read_text() for name in ("capsule.toml", ".gitignore")]
    assert "Kept" in site.run("init").stdout
    assert [(site.home / name).read_text() for name in ("capsule.toml", ".gitignore")] == before


def test_init_from_takes_the_essentials_and_reports_the_rest(site):
    site.write("STATE.md", STATE)
    report = site.run("init", "--from", "STATE.md").stdout
    assert "no room for the last 30 of 40 items" in report
    assert "history" in report
    text = site.wake()
    assert "Answer the shop's mail." in text
    assert '""" and C:\\paths' in text
    assert "(30 more: STATE.md" in text
    assert "Old news" not in text
    assert "sk-ant" not in (site.home / "capsule.toml").read_text()
    assert (site.home / "STATE.md").read_text() == STATE
    site.run("init", "--from", "STATE.md")
    assert site.wake().count("## Mission") == 1


def test_init_from_a_missing_or_empty_file_creates_nothing(site, tmp_path):
    for name in ("gone.md", site.write("empty.md", "\n")):
        site.run("init", "--home", tmp_path / "new", "--from", name, status=2)
    assert not (tmp_path / "new").exists()


@needs_shared
def test_a_real_state_file_of_665_lines_becomes_a_capsule_of_under_100(tmp_path):
    woken = capsulekit.init(tmp_path, from_file=SHARED / "state/HANDOFF.md").wake()
    assert len((tmp_path / ".capsule.md").read_text().splitlines()) < 100
    assert all(section.shown == section.total for section in woken.sections)
    assert "fix/copilot-mcp" in woken.text
    assert "HANDOFF.md" in woken.text
