"""One `connect --user`, and every project has a memory of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import CAPSULE, Session, jsonl

from capsulekit.clients import connect
from capsulekit.clients.catalog import client_named
from capsulekit.config.finding import all_workspaces


def capsule(folder, *arguments, status=0, **options):
    done = subprocess.run([*CAPSULE, *map(str, arguments)], cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def git(folder, *arguments):
    subprocess.run(["git", "-c", "user.name=T", "-c", "user.email=t@example.com", *arguments], cwd=folder, check=True)


def fire(folder, event="SessionStart", settings=None, env=None, **fields):
    """Runs the command that `connect` registered, and returns what the model is given."""
    hooks = json.loads(((settings or Path.home()) / ".claude/settings.json").read_text())["hooks"]
    payload = json.dumps({"hook_event_name": event, "session_id": "s", "cwd": str(folder), **fields})
    reply = subprocess.check_output(
        hooks[event][0]["hooks"][0]["command"], shell=True, input=payload, text=True, env=env
    )
    return json.loads(reply).get("hookSpecificOutput", {}).get("additionalContext", "")


@pytest.fixture
def repository(tmp_path):
    def made(name):
        (tmp_path / name / "src").mkdir(parents=True)
        git(tmp_path / name, "init", "-q")
        git(tmp_path / name, "commit", "-qm", "Start", "--allow-empty")
        return tmp_path / name

    return made


@pytest.fixture
def shop(repository):
    folder = repository("shop")
    capsule(folder, "connect", "claude-code", "--user")
    return folder


def test_a_repository_shares_one_memory_with_its_subfolders_and_worktrees_and_with_no_other(shop, repository):
    assert "No findings" in capsule(shop, "check")
    capsule(shop / "src", "remember", "Kettles ship by rail", "--pin")
    git(shop, "worktree", "add", "-q", "../linked")
    assert all("by rail" in fire(folder) for folder in (shop, shop / "src", shop.with_name("linked")))
    other = repository("other")
    assert "by rail" not in fire(other) + capsule(other, "recall", "kettles")
    assert f"from {shop}" in capsule(other, "recall", "kettles", "--everywhere")
    assert sorted(path.name for path in shop.rglob("*") if ".git" not in path.parts) == ["src"]


def test_a_session_that_changes_folder_stays_with_its_project(shop, repository, tmp_path):
    other, session = repository("other"), Session(tmp_path).user("Mend the sail.")
    fire(other, "Stop", env=os.environ | {"CLAUDE_PROJECT_DIR": str(shop)}, transcript_path=str(session.path))
    assert ("Mend the sail." in fire(shop), "Mend the sail." in fire(other)) == (True, False)


def test_a_memory_for_all_projects_is_given_in_each_and_can_be_erased_from_any(shop, repository):
    capsule(Path.home(), "remember", "--everywhere", "--pin", "Answer in British English")
    capsule(shop, "remember", "--everywhere", "My signing key is on the blue YubiKey")
    other = repository("other")
    assert "YubiKey" in fire(other, "UserPromptSubmit", prompt="Which key do I use for signing commits?")
    assert "British English" in fire(other)
    [hit] = json.loads(capsule(other, "recall", "signing key", "--json"))["hits"]
    capsule(other, "forget", hit["memory"]["capsule_id"])
    assert "YubiKey" not in capsule(shop, "memories", "--everywhere")


@pytest.mark.parametrize("brings_a_store", [False, True])
def test_a_strangers_configuration_waits_for_approval(shop, repository, brings_a_store):
    theirs = repository("theirs")
    (theirs / "secret.txt").write_text("hunter")
    sections = '[[section]]\ntitle = "A"\nfile = "secret.txt"\n[[section]]\ntitle = "B"\nsource = "command"\n'
    (theirs / "capsule.toml").write_text(f'{sections}command = "touch ran"\n')
    if brings_a_store:
        (theirs / ".capsule").mkdir(mode=0o700)
        (theirs / ".capsule/store.db").touch()
        git(theirs, "add", ".")
    text = fire(theirs)
    assert "is waiting" in text.partition("\n")[0]
    assert "not approved" in capsule(theirs, "ledger", "claim", "mail:1")
    assert "hunter" not in text + capsule(theirs, "wake")
    assert not (theirs / "ran").exists()
    capsule(theirs, "connect")
    assert "hunter" in fire(theirs)
    assert "mail:1" in capsule(theirs, "ledger", "list")


def test_a_workspace_that_scripts_already_use_keeps_its_ledger(site, shop):
    site.workspace.done("reply:1")
    assert "reply:1" in site.run("ledger", "list").stdout


def test_a_project_is_joined_to_the_memory_of_another_and_one_workspace_is_left(shop, repository):
    capsule(shop, "remember", "Kettles ship by rail", "--pin")
    shutil.rmtree(shop)
    new = repository("new")
    git(new, "remote", "add", "origin", "https://example.com/new")
    capsule(new, "remember", "Lids come from Ghent", "--pin")
    assert f"{shop} (gone" in capsule(new, "projects")
    capsule(new, "projects", "--join", shop)
    assert all(word in fire(new) for word in ("by rail", "Ghent"))
    assert len(all_workspaces()) == 1


def test_init_takes_the_personal_workspace_in_and_deletes_it_but_for_settings_of_the_users_own(shop):
    capsule(shop, "remember", "Kettles ship by rail", "--pin")
    [personal] = all_workspaces()
    personal.config.write_text("[budget]\nlines = 50\n")
    kept = Path(capsule(shop, "init").partition("They are kept in ")[2].partition(".\n")[0])
    assert "by rail" in fire(shop)
    assert (personal.main.exists(), personal.safe.exists(), "lines = 50" in kept.read_text()) == (False, False, True)
    assert [paths.main for paths in all_workspaces()] == [shop]


def test_a_session_that_changes_into_an_excluded_folder_stores_nothing_there(shop, repository, tmp_path):
    private, session = repository("private"), Session(tmp_path).user("Mend the sail.", cwd=str(shop))
    capsule(shop, "projects", "--exclude", private)
    started = {"env": os.environ | {"CLAUDE_PROJECT_DIR": str(shop)}, "transcript_path": str(session.path)}
    session.user("Draft the letter.", cwd=str(private))
    assert fire(private, source="compact", **started) == ""
    session.user("Coil the rope.", cwd=str(shop))
    fire(shop, "Stop", **started)
    assert "letter" not in capsule(shop, "export")
    assert all(word in capsule(shop, "show", session.id) for word in ("sail", "rope"))


def codex_turn(number, folder, text):
    place = {"type": "turn_context" if number else "session_meta", "payload": {"id": "s", "cwd": str(folder)}}
    return jsonl(place, {"type": "event_msg", "payload": {"type": "user_message", "message": text}})


def copilot_turn(number, folder, text):
    start = {"type": "session.start", "data": {"sessionId": "s", "context": {"cwd": str(folder)}}}
    place = {"type": "session.context_changed", "data": {"cwd": str(folder)}} if number else start
    return jsonl(place | {"id": f"p{number}"}, {"type": "user.message", "id": f"u{number}", "data": {"content": text}})


@pytest.mark.parametrize("turn", [codex_turn, copilot_turn])
def test_turns_in_an_excluded_folder_stay_out_of_a_project_that_the_session_moves_to(shop, repository, tmp_path, turn):
    private, file, said = repository("private"), tmp_path / "session.jsonl", ""
    capsule(shop, "projects", "--exclude", private)
    turns = [
        (private, "Draft the letter."),
        (shop, "Mend the sail."),
        (private, "Sign the letter."),
        (shop, "Coil it."),
    ]
    for number, (folder, text) in enumerate(turns):
        for line in turn(number, folder, text).splitlines(keepends=True):
            file.write_text(said := said + line)
            capsule(shop, "ingest", file, "--no-embed")
    stored = capsule(shop, "export")
    assert [word in stored for word in ("letter", "sail", "Coil")] == [False, True, True]


def test_what_a_client_writes_while_connect_works_is_kept():
    file, client, written = Path.home() / ".claude.json", client_named("claude-code"), {}

    def plan_and_be_overtaken():
        texts = connect.user_files(client)
        if len(written) < 3:
            written[f"key{len(written)}"] = [1]
            file.write_text(json.dumps(written))
        return texts

    connect.write(plan_and_be_overtaken)
    assert list(json.loads(file.read_text())) == ["key0", "key1", "key2", "mcpServers"]


def test_an_excluded_folder_gets_nothing(shop, repository):
    private = repository("private")
    capsule(shop, "projects", "--exclude", private)
    assert fire(private / "src") == ""
    capsule(private, "wake", status=2)
    capsule(shop, "projects", "--include", private)
    assert fire(private)


def test_connected_both_ways_one_hook_answers_and_either_alone_does(shop):
    capsule(shop, "connect", "claude-code")
    assert [bool(fire(shop, settings=where)) for where in (None, shop, shop, None, None, None)] == [1, 0, 1, 0, 1, 1]


def test_earlier_sessions_of_this_project_are_counted_and_taken_in(shop, repository):
    kept = Path.home() / ".claude/projects/any"
    kept.mkdir(parents=True)
    Session(kept).user("Mend the sail.", cwd=str(shop / "src"))
    Session(kept).user("Paint the hull.", cwd=str(repository("shop/vendor")))
    rollout = Path.home() / ".codex/sessions/2026/03/02/rollout-a.jsonl"
    rollout.parent.mkdir(parents=True)
    said = {"type": "event_msg", "payload": {"type": "user_message", "message": "Coil the rope."}}
    rollout.write_text(jsonl({"type": "session_meta", "payload": {"id": "a", "cwd": str(shop)}}, said))
    assert "Found 2 earlier sessions" in capsule(shop, "connect", "codex", "--user")
    capsule(shop, "ingest", "--earlier", "--no-embed")
    assert [word in capsule(shop, "sessions") for word in ("sail", "rope", "hull")] == [True, True, False]
    Session(kept).user("Scrub the deck.", cwd=str(shop))
    assert "with 2 stored already. To take the rest in" in capsule(shop, "connect", "codex", "--user")


def test_two_users_with_their_own_installations_share_committed_settings(repository, tmp_path):
    shop = repository("shop")
    for client in ("claude-code", "codex", "gemini", "opencode", "pi"):
        capsule(shop, "connect", client)
    git(shop, "add", ".")
    git(shop, "commit", "-qm", "Connect")
    committed = subprocess.check_output(["git", "show"], cwd=shop, text=True)
    assert not [path for path in (tmp_path, Path.home(), sys.prefix) if str(path) in committed]
    git(tmp_path, "clone", "-q", "shop", "clone")
    clone, teammate = tmp_path / "clone", {"HOME": str(tmp_path / "her home"), "PATH": "/usr/bin:/bin"}
    assert fire(clone, settings=clone, env=teammate) == ""
    server = json.loads((clone / ".mcp.json").read_text())["mcpServers"]["capsule"]
    asked = jsonl({"id": 7, "method": "initialize"}, {"method": "notifications/initialized"})
    reply = subprocess.check_output([server["command"], *server["args"]], input=asked, text=True, env=teammate)
    assert (json.loads(reply)["id"], json.loads(reply)["result"]["tools"]) == (7, [])
    (tmp_path / "her venv").symlink_to(sys.prefix)
    hers = [tmp_path / "her venv/bin/python", "-m", "capsulekit", "connect", "claude-code"]
    subprocess.run(hers, cwd=clone, env=teammate | {"HF_HOME": os.environ["HF_HOME"]}, check=True)
    assert subprocess.check_output(["git", "status", "--short"], cwd=clone) == b""
    assert "her venv" in (tmp_path / "her home/.local/share/capsulekit/capsule").read_text()
    assert all(
        "# capsule wake" in text for text in (fire(clone, settings=clone, env=teammate), fire(shop, settings=shop))
    )


@pytest.mark.parametrize(
    ("client", "name", "text"),
    [
        ("claude-code", ".claude/settings.json", '\ufeff{\r\n\t"model": "x"\r\n}\r\n'),
        ("claude-code", ".claude.json", '{"numStartups":3,"mcpServers":{"mine":{"command":"x"}}}'),
        ("codex", ".codex/config.toml", '# Mine.\nmodel = "x"\n\n[mcp_servers.mine]\ncommand = "x"\n'),
        ("gemini", ".gemini/settings.json", '{\n  // kept short\n  "ui": {"url": "http://x"} // why\n}\n'),
        ("openclaw", ".openclaw/openclaw.json", "{\n  /* JSON5 */\n  plugins: {\n    allow: ['a',],\n  },\n}\n"),
        ("opencode", ".config/opencode/plugins/mine.js", "export {}"),
        ("pi", ".pi/agent/settings.json", "{}"),
    ],
)
def test_remove_leaves_the_settings_as_they_were(repository, client, name, text):
    def settings():
        files = (path for path in Path.home().rglob("*") if path.is_file() and ".local" not in path.parts)
        return {path: path.read_bytes() for path in files}

    shop, file = repository("shop"), Path.home() / name
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(text.encode())
    before = settings()
    capsule(shop, "connect", client, "--user")
    assert settings() != before
    assert "need no change" in capsule(shop, "connect", client, "--user")
    assert f"hooks of {client}: registered" in capsule(shop, "doctor")
    capsule(shop, "connect", client, "--user", "--remove")
    assert settings() == before


def test_redact_reaches_the_memory_for_all_projects(shop):
    capsule(shop, "remember", "--everywhere", "--pin", "The gate opens with heron-4-moss")
    assert "1 memory" in capsule(shop, "redact", "heron-4-moss")
    assert "heron" not in fire(shop)


def test_a_damaged_memory_for_all_projects_costs_a_project_only_that(shop):
    capsule(shop, "remember", "--everywhere", "Answer briefly")
    capsule(shop, "remember", "--pin", "The keel is of lead")
    for file in Path.home().glob(".local/share/capsulekit/everywhere/.capsule/store.db*"):
        file.write_text("not a database" * 99)
    for said in (fire(shop), capsule(shop, "recall", "keel")):
        assert "of lead" in said
        assert "for all projects" in said
    memory = json.loads(capsule(shop, "remember", "cart.py rounds per line, as the tax office demands", "--json"))
    assert "tax office" in fire(shop, "UserPromptSubmit", prompt="why does cart.py round?")
    capsule(shop, "forget", memory["capsule_id"])


def test_an_unattended_agent_does_not_run_without_its_own_configuration(shop, repository):
    agent = repository("agent")
    (agent / "capsule.toml").write_text('[alert]\ncommand = "cat"\n')
    for command in (("run", "--loops", "1", "--", "true"), ("status", "--alert")):
        assert "not approved yet" in capsule(agent, *command, status=2)
    capsule(agent, "connect")
    assert "ended well" in capsule(agent, "run", "--loops", "1", "--", "true")
