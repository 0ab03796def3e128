"""Memory reaches the agent at the start and at a call, each thing once, and only while it is true."""

import json

import pytest
from helpers import Session, exchange, on_both_stores, part

from capsulekit import BadInput
from capsulekit.text.cues import Deed, cues_of_deed, runs, touches
from capsulekit.text.remember_line import remember_lines_in


def fire(site, event, session="now", client="claude-code", **payload):
    given = {"hook_event_name": event, "session_id": session, "cwd": str(site.home), **payload}
    answer = json.loads(site.run("hook", client, input=json.dumps(given)).stdout)
    specific = answer.get("hookSpecificOutput", {})
    return specific.get("additionalContext") or specific.get("permissionDecisionReason") or answer.get("reason", "")


def before(site, command, **more):
    return fire(site, "PreToolUse", tool_name="Bash", tool_input={"command": command}, **more)


def after_reading(site, name, **more):
    return fire(site, "PostToolUse", tool_name="Read", tool_input={"file_path": str(site.home / name)}, **more)


def teach(site, said, line, session="earlier"):
    return site.workspace.conversation(session).add(exchange(said, f"Done.\n{line}")).memories[0]


@pytest.fixture
def repository(site):
    site.git("init", "-qb", "main")
    site.write("billing/tax.py", "def round_duty(): ...\n\n\ndef net_of(gross): ...\n")
    commit(site)
    return site


def commit(site):
    site.git("add", "-A")
    site.git("commit", "-qm", "work", "--allow-empty")
    return site.git("rev-parse", "--short=7", "HEAD").strip()


def after_a_turn(site):
    site.workspace.conversation("between").add(exchange("Hello", "Hello."))
    return site.wake()


@on_both_stores
def test_written_memories_stand_while_they_fit_and_the_rest_are_counted(site):
    site.configure(budget={"memories": 400})
    words = "anchor bilge cleat davit ensign fender galley hatch".split()  # noqa: SIM905
    for word in words[:3]:
        site.workspace.remember(f"{word.title()}s rust.")
    assert part(site.wake(), "Standing memories").count("rust.") == 3
    for word in words[3:]:
        site.workspace.remember(f"Oil {word}s {word * 6}.")
    lines = part(site.wake(), "Standing memories").splitlines()
    assert lines[-1] == f"({9 - len(lines)} more: `capsule memories`)"
    assert 3 < len(lines) < 9


def test_a_persons_pins_come_before_the_agents_whatever_the_room(site):
    site.configure(budget={"memories": 100})
    for number in range(5):
        teach(site, f"Label crate {number}00 in ink.", f"Remember (rule): Label crate {number}00 in ink.")
    site.workspace.remember("Ask the harbour master before the boat is moved. " * 4, pin=True)
    first, rest = part(site.wake(), "Pinned memories").splitlines()
    assert ("harbour master" in first, rest) == (True, "(5 more: `capsule memories --pinned`)")


@on_both_stores
def test_a_file_brings_its_lesson_once_in_each_context(site):
    site.workspace.remember("Rates in billing/tax.py are in tenths of a percent.")
    given = [after_reading(site, name) for name in ("billing/other.py", "billing/tax.py", "billing/tax.py")]
    assert ["tenths" in each for each in given] == [False, True, False]
    assert "tenths" in after_reading(site, "billing/tax.py", agent_id="helper")
    assert "tenths" in fire(site, "SessionStart", "later")
    assert after_reading(site, "billing/tax.py", session="later") == ""


def test_the_turn_that_taught_a_lesson_gives_it_its_error_and_its_file(site):
    error = "Exit code 2\nfatal: schema 'v{}' was locked by another worker process"
    session = Session(site.home).user("Run it").tool("Bash", error.format(7), error=True, command="./sync")
    session.tool("Edit", "ok", file_path="/work/jobs/nightly.toml").agent("Remember (lesson): Stop the daemon first.")
    site.workspace.ingest(session.path, embed=False)
    failed = {"tool_name": "Bash", "tool_input": {"command": "make all"}}
    assert fire(site, "PostToolUseFailure", error="Exit code 2\nfatal: no rule to make this target", **failed) == ""
    assert "Stop the daemon" in fire(site, "PostToolUseFailure", error=error.format(12), **failed)
    assert "Stop the daemon" in after_reading(site, "jobs/nightly.toml", session="other")
    result = {"llmContent": f"Output: {error.format(3).splitlines()[1]}\nExit Code: 2"}
    call = {"tool_name": "run_shell_command", "tool_input": {"command": "make"}, "tool_response": result}
    site.configure(budget={"memories": 0})
    assert "Stop the daemon" in fire(site, "AfterTool", "third", "gemini", **call)


@on_both_stores
def test_a_rule_with_a_cue_holds_a_call_once_and_claims_no_key_for_it(site):
    site.configure(guard=[{"tool": "shell", "match": "npm publish", "key": "publish"}])
    teach(site, "Bump the version before publishing.", "Remember (rule, when npm publish): Bump the version first.")
    site.workspace.remember("Tests take a minute.", when="npm test")
    assert before(site, "npm test") == ""
    assert "Bump the version first. [when `npm publish`, " in before(site, "cd web && npm publish", tool_use_id="a")
    assert site.json("ledger", "list")["actions"] == []
    assert before(site, "cd web && npm publish", tool_use_id="b") == ""
    assert [each["state"] for each in site.json("ledger", "list")["actions"]] == ["running"]


def test_a_rule_for_a_path_holds_an_edit_and_one_setting_turns_that_off(site):
    site.workspace.remember("Generated; edit the schema instead.", when="api/*.gen.ts", pin=True)
    call = {"tool_input": {"file_path": str(site.home / "web/api/user.gen.ts")}}
    assert fire(site, "PreToolUse", tool_name="Read", **call) == ""
    assert "edit the schema" in fire(site, "PreToolUse", tool_name="Edit", **call)
    site.configure(memory={"hold_calls": False})
    assert fire(site, "PreToolUse", "later", tool_name="Edit", **call) == ""
    assert "edit the schema" in fire(site, "PostToolUse", "later", tool_name="Edit", **call)


@pytest.mark.parametrize(
    ("cue", "command", "is_met"),
    [
        ("git commit", "git add -A && GIT_EDITOR=true git -C web commit", True),
        ("./ship.sh", "bash ./ship.sh prod", True),
        ("git commit", "git log --grep commit; echo 'git commit'", False),
        ("git push", "git stash push", False),
        ("git push --force", "git push origin main", False),
        ("git push --force", "bash -c 'git push origin --force'", True),
        ("uv run pytest", "python -m pytest -q", True),
        ("./deploy.sh", "scripts/deploy.sh prod", True),
        ("“Git commit”", "git commit", True),
        ("$ git commit *", "git commit", True),
        ("git push, git tag or git commit", "git tag v1", True),
        ("running `git commit`", "git commit", True),
        ("git branch -D", "git branch -d old", False),
        ("db/", ". .venv/bin/activate", False),
    ],
)
def test_a_stated_command_is_matched_as_the_shell_reads_it(cue, command, is_met):
    assert runs(Deed("shell", command), cue) == is_met


@pytest.mark.parametrize("cue", [".\\App\\", "app/[id]/*.ts", "*.[jt]s", "db/, app/", "{home}/app"])
def test_a_stated_path_is_met_as_people_type_it(site, cue):
    stated = site.workspace.remember("It is generated.", when=cue.format(home=site.home)).cue
    assert [touches(Deed("edit", files=[path]), stated) for path in ("app/[id]/a.ts", "web/a.py")] == [True, False]


def test_a_stated_path_matches_whole_names_and_everyday_commands_are_no_cues():
    patterns = ("db/", "db/**/*.sql", "*.sql", "b/", "db/*.py")
    assert [touches(Deed("shell", "cat ./db/v2/a.sql"), each) for each in patterns] == [True, True, True, False, False]
    assert cues_of_deed(Deed("shell", "ls; git status && git diff | head")) == {"name shell"}


def test_a_remember_line_takes_its_options_in_any_order():
    [line] = remember_lines_in(
        "Remember (Fact, ON 2 March; when `git log --oneline`, replaces 0123abcd, key home): Hull"
    )
    assert line == ("fact", "Hull", "0123abcd", "home", "git log --oneline", "2 March")


def test_a_cue_that_would_match_anything_is_refused(site):
    assert "start of a command" in site.run("remember", "Be careful", "--when", "*", status=2).stderr


def test_a_sub_agent_gets_the_pins_and_what_bears_on_its_task(site):
    site.workspace.note("rule", "Write British English")
    site.workspace.remember("parse_invoice drops the last row of a sheet.")
    site.workspace.remember("The logo is teal.")
    assert fire(site, "PreToolUse", tool_name="Agent", tool_input={"prompt": "Add tests for parse_invoice"}) == ""
    given = fire(site, "SubagentStart", agent_id="a1")
    assert [each in given for each in ("British", "last row", "teal")] == [True, True, False]


@on_both_stores
def test_the_latest_of_a_family_speaks_and_its_writer_is_told_once(site):
    old = teach(
        site, "Rebase feature branches before review.", "Remember (rule): Rebase feature branches before review."
    )
    said = "Never rebase feature branches before review."
    teach(site, said, f"Remember (rule): {said}", "later")
    _, latest, earlier = part(site.wake(), "Pinned memories").splitlines()
    assert (latest.startswith(f"- {said} ["), earlier.startswith("- earlier than ")) == (True, True)
    assert earlier.endswith(f"{old.capsule_id[:8]}]: {old.essence}")
    talk = site.workspace.conversation("later")
    assert [f"replaces {old.capsule_id[:8]}" in talk.hint("thanks").text for _ in range(2)] == [True, False]
    talk.add(exchange("Right", f"Remember (rule, replaces {old.capsule_id[:8]}): {said}"))
    assert "earlier" not in part(site.wake(), "Pinned memories")


def test_no_lesson_speaks_for_a_rule(site):
    rule = "Run the whole suite before opening a pull request."
    teach(site, rule, f"Remember (rule): {rule}")
    teach(site, "Why so slow?", "Remember (lesson): The whole suite takes ten minutes before a pull request.", "later")
    assert "earlier than" not in site.wake()


def test_like_facts_about_two_things_are_two_families(site):
    for name in ("send_mail", "send_fax"):
        site.workspace.remember(f"Calls to {name} time out after ten seconds behind the proxy.")
    assert "earlier" not in part(site.wake(), "Standing memories")


@on_both_stores
def test_code_that_is_gone_stops_standing_until_it_is_back(repository):
    site, source = repository, (repository.home / "billing/tax.py").read_text()
    teach(site, "Why?", "Remember (lesson): Call round_duty before summing.")
    teach(site, "And?", "Remember (lesson): We do not want a helper named sum_all_duties.")
    site.workspace.remember("Only round_duty may truncate.", pin=True)
    after_a_turn(site)
    site.write("billing/tax.py", "def net_of(gross): ...\n")
    removal = commit(site)
    commit(site)
    text = after_a_turn(site)
    assert ("before summing" in text, "sum_all_duties" in text) == (False, True)
    assert f"may truncate. [`round_duty` is gone since {removal}, " in text
    site.write("billing/duty.py", source)
    commit(site)
    assert ("before summing" in (text := after_a_turn(site)), "gone" in text) == (True, False)


def test_a_renamed_file_is_followed(repository):
    site = repository
    teach(site, "Why?", "Remember (lesson): Amounts in tax.py are gross.")
    site.git("mv", "billing/tax.py", "billing/levies.py")
    commit(site)
    assert "are gross. [`billing/tax.py` is now `billing/levies.py`, " in after_a_turn(site)
    assert "are gross" in after_reading(site, "billing/levies.py")


@pytest.mark.parametrize("how", ["merge", "squash", "rebase", "abandon"])
def test_what_a_branch_taught_holds_elsewhere_once_it_is_merged(repository, how):
    site = repository
    site.git("checkout", "-qb", "euro")
    teach(site, "Why?", "Remember (decision): Prices are in cents.")
    assert "on branch" not in part(site.wake(), "Standing memories")
    for name in ("a", "b"):
        site.write(f"{name}.py", f"{name} = 1\n")
        commit(site)
    site.git("checkout", "-q", "main")
    site.write("c.py", "c = 1\n")
    commit(site)
    assert "in cents. [on branch euro, " in after_a_turn(site)
    steps = {"merge": ("merge", "euro"), "squash": ("merge", "--squash", "euro"), "rebase": ("cherry-pick", "..euro")}
    site.git(*steps.get(how, ("status",)))
    commit(site)
    site.git("branch", "-qD", "euro")
    assert ("on branch euro" in part(after_a_turn(site), "Standing memories")) == (how == "abandon")


def test_a_session_that_starts_after_a_pull_is_told_of_the_change_with_its_first_prompt(repository):
    site = repository
    teach(site, "Why?", "Remember (lesson): Call round_duty before summing.")
    site.write("billing/tax.py", "def net_of(gross): ...\n")
    removal = commit(site)
    talk = site.workspace.conversation("later")
    assert "before summing" in talk.start().text
    told = f"before summing. [`round_duty` is gone since {removal}, "
    assert [told in talk.hint("Paint the fence green").text for _ in range(2)] == [True, False]


def test_what_an_unmerged_branch_taught_is_shared_elsewhere_only_once_it_is_said_there(repository):
    repository.git("checkout", "-qb", "euro")
    memory = repository.workspace.remember("Prices are in cents.")
    commit(repository)
    repository.git("checkout", "-q", "main")
    with pytest.raises(BadInput, match="learnt on euro"):
        repository.workspace.share(memory.capsule_id)
    again = repository.workspace.remember(memory.essence, replaces=memory.capsule_id)
    assert repository.workspace.share(again.capsule_id).total == 1


def test_a_loose_member_of_a_family_hides_nothing_at_a_cue(site):
    site.configure(budget={"memories": 0})
    first = site.workspace.remember("Lock rota.csv before edits, as the nightly export reads half-written rows.")
    second = site.workspace.remember("The nightly export of rota.csv drops accented names, so check the printout.")
    assert first.family == second.family
    given = after_reading(site, "rota.csv")
    assert (first.essence in given, second.essence in given) == (True, True)


def test_tidying_checks_all_new_memories_against_the_code_however_many(repository, monkeypatch):
    monkeypatch.setattr("capsulekit.memory.against_git._MOST_NEW", 1)
    for essence in ("Prices are in cents.", "Totals are cached.", "Call round_duty before summing."):
        repository.workspace.remember(essence)
    repository.workspace.consolidate()
    repository.write("billing/tax.py", "")
    commit(repository)
    repository.workspace.consolidate()
    assert "round_duty" not in repository.wake()


@pytest.mark.parametrize("name", ["Procfile", ".npmrc", "отчёты/итог.csv", "docs/設計.md"])
def test_a_file_of_any_name_is_a_cue_and_its_neighbour_is_not(site, name):
    site.workspace.remember(f"Nobody edits `{name}` by hand.")
    assert (after_reading(site, "docs/other.md"), "by hand" in after_reading(site, name)) == ("", True)


@pytest.mark.parametrize("error", ["KeyError: no such column 'berth'", "错误：无法连接到港口的数据库"])
def test_a_short_error_is_known_again(site, tmp_path, error):
    session = Session(tmp_path).user("Go.").tool("Bash", error, error=True, command="./tally")
    site.workspace.handoff(session.agent("Remember (lesson): Migrate first.").path)
    talk = site.workspace.conversation("next")
    assert talk.cue(Deed("Bash", error="KeyError: no such column 'quay'")) == ""
    assert "Migrate first." in talk.cue(Deed("Bash", error=error))


def test_a_rule_holds_after_a_verb_a_long_script_and_the_loss_of_a_name(repository):
    site = repository
    teach(site, "Ask before a push.", "Remember (rule, when running git push): Ask before a push; it broke round_duty.")
    site.write("billing/tax.py", "")
    commit(site)
    assert "is gone since" in after_a_turn(site)
    assert "Ask before" in before(site, "cat > a.py <<'END'\n" + "x = 1\n" * 3000 + "END\ngit push")


@pytest.mark.parametrize("name", ["billing/", "round_duty", "settle()"])
def test_a_folder_or_a_function_is_gone_though_a_document_still_names_it(repository, name):
    site = repository
    site.write("billing/run.py", "def settle(day): ...\n")
    commit(site)
    site.workspace.share(site.workspace.remember(f"Mind `{name}` here.", pin=True).capsule_id)
    after_a_turn(site)
    site.git("rm", "-rq", "billing")
    removal = commit(site)
    assert f"`{name.rstrip('()')}` is gone since {removal}" in after_a_turn(site)


@pytest.mark.parametrize(("how", "is_merged"), [("at the origin", True), ("from a worktree", True), ("never", False)])
def test_a_merge_is_seen_where_main_is_stale_and_an_update_from_main_is_none(repository, how, is_merged, tmp_path):
    site = repository
    site.git("checkout", "-qb", "euro")
    teach(site, "Why?", "Remember (decision): Prices are in cents.")
    site.git("checkout", "-q", "main")
    if how == "never":
        commit(site)
        site.git("rebase", "-q", "main", "euro")
        after_a_turn(site)
        site.git("checkout", "-q", "main")
    else:
        site.git("worktree", "add", "-q", tmp_path / "side", "euro")
        site.git("-C", tmp_path / "side", "commit", "-qm", "cents", "--allow-empty")
        site.git("worktree", "remove", tmp_path / "side")
        site.git(*(("update-ref", "refs/remotes/origin/main") if how == "at the origin" else ("merge",)), "euro")
        site.git("branch", "-qD" if how == "from a worktree" else "--list", "euro")
    site.workspace.consolidate()
    assert ("on branch euro" not in part(site.wake(), "Standing memories")) == is_merged


def test_what_an_abandoned_branch_replaced_is_told_again(repository):
    site = repository
    old = site.workspace.remember("Prices are in pence.")
    site.git("checkout", "-qb", "euro")
    site.workspace.remember("Prices are in cents.", replaces=old.capsule_id)
    site.git("checkout", "-q", "main")
    assert "pence" not in site.wake()
    site.git("branch", "-qD", "euro")
    assert 'no merge on record; before it: "Prices are in pence."' in site.wake()


def test_a_sub_agent_is_told_of_the_pins_that_have_no_room(site):
    site.configure(budget={"memories": 100})
    for word in ("anchors", "cleats", "fenders"):
        site.workspace.remember(f"Oil {word} in spring.", pin=True, author="agent")
    assert "more: `capsule memories --pinned`)" in fire(site, "SubagentStart", agent_id="a1")


def test_an_ignored_file_is_not_gone_and_a_moved_folder_is_followed(repository):
    site = repository
    site.write(".envrc", "")
    commit(site)
    teach(site, "Why?", "Remember: The shell loads .envrc first.\nRemember: All of billing/ is audited.")
    site.write(".gitignore", ".envrc\n")
    site.git("rm", "-q", "--cached", ".envrc")
    site.git("mv", "billing", "money")
    site.git("commit", "-qm", "tidy")
    text = after_a_turn(site)
    assert ("loads .envrc first" in text, "`billing/` is now `money/`" in text, "gone" in text) == (True, True, False)


def test_a_branch_that_is_merged_within_one_turn_counts_as_merged(repository):
    site = repository
    site.git("checkout", "-qb", "euro")
    teach(site, "Why?", "Remember (decision): Prices are in cents.")
    commit(site)
    site.git("update-ref", "refs/remotes/origin/main", "euro")
    after_a_turn(site)
    site.git("checkout", "-qB", "main", "euro")
    assert "on branch" not in part(after_a_turn(site), "Standing memories")


def test_a_relative_path_is_read_from_the_sessions_folder(site):
    site.workspace.remember("Generated; edit the schema instead.", when="api/*.ts", pin=True)
    site.write("api/user.ts", "")
    call = {"tool_name": "Edit", "cwd": str(site.home / "api")}
    assert fire(site, "PreToolUse", tool_input={"file_path": "../user.ts"}, **call) == ""
    assert "edit the schema" in fire(site, "PreToolUse", tool_input={"file_path": "user.ts"}, **call)


def test_private_text_is_kept_in_no_label_and_no_record_of_what_was_given(site):
    hidden = "<private>marzipan</private>"
    site.workspace.remember("Sign it.", when="git commit", pin=True, tags=[hidden], context={"topic": hidden})
    site.workspace.remember("Use the jump host.", when=f"ssh {hidden}", trajectory=hidden)
    assert "Sign it." in before(site, f"git commit -m '{hidden}'")
    assert b"marzipan" not in site.stored_bytes()
