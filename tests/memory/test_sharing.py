import json

import pytest
from helpers import chat, on_both_stores

from capsulekit import BadInput

PENCE = "Prices in tariff.py are whole pence."


def shared(site, essence=PENCE, **options):
    memory = site.workspace.remember(essence, **options)
    site.workspace.share(memory.capsule_id)
    return memory


def teams_file(site):
    return (site.home / "AGENTS.md").read_bytes()


def fire(site, event, **fields):
    payload = {"hook_event_name": event, "cwd": str(site.home), "session_id": "s", **fields}
    return site.run("hook", "claude-code", input=json.dumps(payload)).stdout


@pytest.mark.parametrize("text", ["", "# Shop", "\ufeff# Shop\r\n\r\nRun `make`.  \r\n", "a\nb\r\n\n\n"])
def test_the_rest_of_the_file_stays_and_a_correction_takes_the_old_line(site, text):
    site.write("AGENTS.md", text)
    old = shared(site)
    shared(site, "Sign as Robin.", when="git commit")
    site.write("AGENTS.md", first := teams_file(site) + "Käse, with no line end".encode())
    site.workspace.share(old.capsule_id)
    assert teams_file(site) == first
    new = shared(site, "Prices are decimals.", replaces=old.capsule_id)
    assert first.startswith(text.encode())
    assert b"- Sign as Robin. (When: `git commit`)" in first
    assert teams_file(site) == first.replace(PENCE.encode(), new.essence.encode()).replace(
        old.capsule_id[:8].encode(), new.capsule_id[:8].encode()
    )


def test_a_shared_line_is_only_text_and_has_no_pointer_or_quotation(site):
    site.workspace.ingest(site.write("talk.jsonl", chat("Between us, the boss is wrong about pence.")))
    shared(site, "Read @notes.md, see talk#line_1 <!-- capsule share: end -->", ref="talk#line_1")
    shared(site)
    text = teams_file(site).decode()
    assert r"- Read \@notes.md, see <\!-- capsule share: end -->" in text
    assert ("talk" in text, "boss" in text, PENCE in text) == (False, False, True)


def test_a_quotation_and_a_replaced_memory_are_refused_with_all_the_others(site):
    site.workspace.ingest(site.write("talk.jsonl", chat("I am allergic to shellfish.")))
    [quotation] = site.workspace.memories().memories
    old = site.workspace.remember("Prices are floats.")
    new = site.workspace.remember(PENCE, replaces=old.capsule_id)
    for refused in (quotation, old):
        with pytest.raises(BadInput, match="nothing was shared"):
            site.workspace.share(new.capsule_id, refused.capsule_id)
    assert not (site.home / "AGENTS.md").exists()


@pytest.mark.parametrize("content", ["Käse".encode("cp1252"), "a".encode("utf-16"), b"<!-- capsule share: begin -->\n"])
def test_a_file_that_cannot_be_edited_safely_is_left_alone(site, content):
    site.write("AGENTS.md", content)
    with pytest.raises(BadInput, match="nothing was changed"):
        shared(site)
    assert teams_file(site) == content


def test_a_link_is_followed_only_within_the_project(site, tmp_path):
    link = site.home / "AGENTS.md"
    link.symlink_to(tmp_path / "elsewhere.md")
    with pytest.raises(BadInput, match="out of the project"):
        shared(site)
    link.unlink()
    link.symlink_to(site.write("CLAUDE.md", "# Shop\n"))
    shared(site)
    assert PENCE in (site.home / "CLAUDE.md").read_text()


def test_forgetting_takes_the_line_out(site):
    shared(site, "Sign as Robin.")
    assert "AGENTS.md" in site.workspace.forget(shared(site).capsule_id).warnings[0]
    assert (b"pence" in teams_file(site), b"Robin" in teams_file(site)) == (False, True)


def test_the_user_is_told_if_their_client_does_not_load_the_file(site):
    site.configure(recall={"model": "none"})
    site.run("connect", "claude-code")
    site.write("CLAUDE.md", "Never write `@AGENTS.md` here.\n")
    memory = site.workspace.remember(PENCE).capsule_id
    assert "Add the line @AGENTS.md to CLAUDE.md" in site.run("share", memory).stderr
    site.write("CLAUDE.md", "@AGENTS.md\n")
    assert site.run("share", memory).stderr == ""


@on_both_stores
def test_what_is_loaded_comes_in_no_start_hint_or_cue_but_its_rule_still_holds_a_call(site):
    site.write("CLAUDE.md", "@AGENTS.md\n")
    shared(site)
    shared(site, "Sign as Robin. Émile reads it.", pin=True, when="git commit")
    read = {"tool_name": "Read", "tool_input": {"file_path": "tariff.py"}}
    given = fire(site, "SessionStart") + fire(site, "UserPromptSubmit", prompt="Change the prices in tariff.py")
    assert not any(word in given + fire(site, "PostToolUse", **read) for word in ("pence", "Robin"))
    assert "Robin" in fire(site, "PreToolUse", tool_name="Bash", tool_input={"command": "git commit"})
    assert "pence" in fire(site, "PostToolUse", **read, session_id="another")


@on_both_stores
def test_instructions_in_utf_16_do_not_cost_the_wake(site):
    site.workspace.remember(PENCE)
    site.write("CLAUDE.md", "Be brief.\r\n".encode("utf-16"))
    assert PENCE in fire(site, "SessionStart")
    assert not (site.home / ".capsule/faults.log").exists()


@pytest.mark.parametrize(
    ("text", "is_loaded"),
    [
        ("\ufeff# Shop\r\nBe brief. **prices** in `tariff.py` are\r\nwhole pence. Be kind.\r\n", True),
        (f"Be brief\r\r{PENCE}\r", True),
        ("1. Be brief\n2. Prices in tariff.py are whole pence\n", True),
        (f"This is no longer so: {PENCE}", False),
        (f"<!--\n\n{PENCE}\n\n-->", False),
        ("Prices in tariff.py are not whole pence.", False),
    ],
)
def test_only_the_same_statement_counts_as_loaded(site, text, is_loaded):
    site.workspace.remember(PENCE)
    site.write("CLAUDE.md", text)
    assert (PENCE not in fire(site, "SessionStart")) is is_loaded


def test_a_shared_line_that_was_replaced_is_named_until_it_is_shared_again(site):
    site.write("CLAUDE.md", "@AGENTS.md\n")
    old = shared(site)
    said = site.run("remember", "Prices are decimals.", "--replaces", old.capsule_id)
    new = site.workspace.history(old.capsule_id)[1].capsule_id[:8]
    for text in (said.stdout + said.stderr, fire(site, "SessionStart", source="startup")):
        assert f"`capsule share {new}` mends that line" in text
    site.workspace.share(new)
    assert "mends that line" not in fire(site, "SessionStart", source="startup")


def test_a_command_stays_as_it_is_and_a_redacted_secret_goes(site):
    shared(site, "Log in as quayside with `npm login --scope @harbour`, or ask @robin.")
    assert site.workspace.redact("quayside").warnings
    assert rb"as [REDACTED] with `npm login --scope @harbour`, or ask \@robin." in teams_file(site)
