import pytest

from capsulekit.system.clock import DAY

IDENTITY = {"title": "Me", "role": "identity", "text": "You answer mail. See https://example.com/a/guide.md."}
PROCEDURE = {"title": "Steps", "role": "procedure", "text": "1. Read.\n2. Reply."}


def codes(site):
    findings = site.workspace.check().findings
    assert all(finding.fix for finding in findings)
    return [finding.code for finding in findings]


@pytest.fixture
def sound(site):
    site.configure(IDENTITY, PROCEDURE)
    site.workspace.note("priority", "Refunds")
    return site


def test_a_sound_workspace_passes_and_check_is_no_boot(sound):
    assert sound.json("check") == {"findings": []}
    assert not (sound.home / ".capsule.md").exists()
    assert sound.workspace.wake().loop == 1


def test_an_empty_workspace_lacks_the_essentials(site):
    assert codes(site) == ["no_identity", "no_procedure", "no_priority"]
    assert site.run("check", status=1).stdout.count("Fix: ") == 3


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"text": "TODO: describe the shop"}, "placeholder"),
        ({"text": "You are <your name here>."}, "placeholder"),
        ({"role": "rules", "text": "\n".join(f"- rule {n}" for n in range(11))}, "too_many_rules"),
        ({"role": "people", "text": "\n".join(f"person {n}" for n in range(7))}, "too_many_people"),
        ({"source": "command", "command": "false"}, "source_failed"),
        ({"file": "gone.md"}, "source_failed"),
        ({"text": "Read docs/gone.md first."}, "missing_file"),
        ({"text": "Log in at https://me:hunter22@example.com"}, "secret"),
        ({"text": "row\n" * 200}, "over_budget"),
    ],
)
def test_each_flaw_is_found(sound, keys, code):
    sound.configure(IDENTITY, PROCEDURE, {"title": "Flawed", **keys})
    assert codes(sound) == [code]
    assert "hunter22" not in sound.run("check", status=1).stdout


def test_noted_rules_count_with_the_written_ones(sound):
    sound.configure(IDENTITY, PROCEDURE, {"title": "R", "role": "rules", "text": "Always:\n" + "- rule\n" * 10})
    assert codes(sound) == []
    sound.workspace.note("rule", "one more")
    assert codes(sound) == ["too_many_rules"]


def test_an_unnumbered_procedure_a_dead_index_entry_and_early_mood(sound):
    boot = {"order": ["mood", "capsule", "actions", "handoff"]}
    sound.configure(IDENTITY, PROCEDURE | {"text": "Just work."}, boot=boot, index={"gone.md": "x"})
    assert codes(sound) == ["no_procedure", "missing_file", "mood_first"]


def test_a_stale_handoff(sound, later):
    sound.workspace.note("doing", "ticket 9")
    later(2 * DAY)
    assert codes(sound) == ["stale_handoff"]


def test_files_that_are_too_large_are_named_and_left_unread(site):
    site.configure({"title": "Notes", "file": "notes.md"})
    for name in ("notes.md", ".capsule.md"):
        site.write(name, "x" * 3 * 2**20)
    woken = site.workspace.wake()
    assert "notes.md is over the limit of 2 MiB" in woken.text
    assert ".capsule.md is over the limit of 2 MiB" in woken.warnings[0]
    assert "Notes" in site.run("check", status=1).stdout
    assert "over the limit of 2 MiB" in site.run("redact", "-", input="x" * 3 * 2**20, status=2).stderr
