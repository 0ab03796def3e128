import os
import shutil
from pathlib import Path

import pytest
from helpers import Session, Site

import capsulekit
from capsulekit.runner.upkeep import work_a_little
from capsulekit.system.clock import DAY


@pytest.fixture
def used(site, tmp_path):
    """With a snapshot, and an action and a rule that came after it."""
    site.configure(recall={"model": "none"})
    site.workspace.once("fire:1", lambda: "bisque")
    site.workspace.remember("The kiln needs nine hours to cool")
    site.workspace.handoff(Session(tmp_path).user("Glaze the bowls blue.").path)
    site.old_rule = site.workspace.note("rule", "Fire only at night")
    site.wake()
    site.workspace.once("fire:2", lambda: "glaze")
    site.workspace.claim("fire:3", lease="1ms")
    site.workspace.note("rule", "Never open a hot kiln")
    site.workspace.close_notes(site.old_rule.id)
    return site


def delete_state(site):
    shutil.rmtree(site.home / ".capsule")


def copies():
    return sorted(Path(os.environ["XDG_STATE_HOME"]).rglob("snapshot-*"))


def test_a_deleted_store_is_noticed_and_comes_back_with_all_its_actions(used):
    delete_state(used)
    for _ in range(2):
        woken = used.run("wake").stdout
        assert "VANISHED" in woken.splitlines()[0]
        assert "Never open a hot kiln" in woken
    with pytest.raises(capsulekit.LedgerIncomplete, match="capsule restore"):
        used.workspace.once("fire:2", pytest.fail)  # it was open all along
    used.run("ledger", "claim", "fire:9", status=1)
    assert "vanished" in used.run("doctor", status=1).stdout
    used.run("note", "next", "Written meanwhile")
    used.run("restore")
    states = {action.key: action.state for action in used.workspace.actions().actions}
    assert states == {"fire:1": "done", "fire:2": "done", "fire:3": "in_doubt"}
    assert {note.text for note in used.workspace.notes()} == {"Never open a hot kiln", "Written meanwhile"}
    assert "nine hours" in used.workspace.recall("how long does the kiln cool?").hits[0].text
    assert "Glaze the bowls blue." in used.wake()
    assert used.workspace.once("fire:4", lambda: "").ran
    assert "Nothing is missing" in used.run("restore").stdout


def test_git_clean_with_an_uncommitted_configuration_is_no_new_project(site):
    site.git("init", "-q")
    site.workspace.once("fire:1", lambda: "")
    site.git("clean", "-qfdx")
    site.run("init")
    site.run("once", "fire:1", "--", "true", status=1)


def test_a_store_that_is_set_back_is_noticed(used, tmp_path):
    used.workspace.close()
    shutil.copy(used.home / ".capsule/store.db", tmp_path / "old.db")
    used.run("once", "fire:5", "--", "true")
    shutil.copy(tmp_path / "old.db", used.home / ".capsule/store.db")
    used.run("once", "fire:5", "--", "true", status=1)
    used.run("restore")
    assert "already done" in used.run("once", "fire:5", "--", "false").stdout


def test_an_action_that_deletes_the_store_is_still_recorded(used):
    used.run("once", "tidy", "--", "rm", "-rf", ".capsule")
    used.run("restore")
    assert used.workspace.action("tidy").state == "done"


def test_starting_afresh_is_explicit(used):
    delete_state(used)
    assert "may run again" in used.run("restore", "--afresh").stdout
    assert used.workspace.once("fire:1", lambda: "").ran
    assert "VANISHED" not in used.wake()


def test_an_older_export_stands_in_and_the_journal_adds_the_later_actions(used):
    backup = used.write("backup.jsonl", "".join(used.workspace.export()))
    used.workspace.once("fire:5", lambda: "")
    delete_state(used)
    used.run("import", backup)
    assert [used.workspace.once(key, lambda: "").ran for key in ("fire:5", "fire:6")] == [False, True]


def test_a_session_that_was_saved_again_meanwhile_is_not_doubled(used, tmp_path):
    session = Session(tmp_path).user("Wedge the clay.")
    used.workspace.handoff(session.path)
    delete_state(used)
    used.workspace.handoff(session.agent("It is wedged.").user("Now throw a jug.").path)
    used.run("restore")
    used.workspace.handoff(session.agent("It is thrown.").path)
    assert sorted(used.said("user")) == ["Glaze the bowls blue.", "Now throw a jug.", "Wedge the clay."]


def test_a_few_snapshots_are_kept_and_a_damaged_one_is_passed_over(used, later):
    for _ in range(5):
        later(DAY)
        used.workspace.note("done", "Swept the studio")
        used.workspace.handoff()
    assert len(copies()) == 3
    copies()[-1].write_text("torn" * 999)
    delete_state(used)
    assert "passed over" in used.workspace.restore().warnings[0]
    assert "Glaze the bowls blue." in used.said()


@pytest.mark.parametrize("is_moved_here", [False, True])
def test_another_project_at_the_same_path_just_works(site, tmp_path, is_moved_here):
    other = Site(tmp_path / "other")
    other.workspace.once("fire:0", lambda: "")
    other.workspace.close()
    site.workspace.once("fire:1", lambda: "")
    shutil.rmtree(site.home)
    if is_moved_here:
        other.home.rename(site.home)
    assert Site(site.home).workspace.once("fire:1", lambda: "").ran


def test_a_machine_without_a_writable_home_just_works(site):
    environment = {"HOME": os.devnull, "PATH": os.defpath}
    for command in (("once", "fire:1", "--", "true"), ("note", "rule", "Wear gloves"), ("wake",)):
        assert not site.run(*command, env=environment).stderr
    assert "none can be kept" in site.run("doctor", env=environment).stdout


def test_an_action_from_a_sandbox_reaches_the_journal_at_the_next_wake(used):
    used.run("once", "fire:5", "--", "true", env={"HOME": os.devnull, "PATH": os.defpath})
    used.wake()
    for copy in copies():
        copy.unlink()
    delete_state(used)
    assert "no snapshot" in used.run("restore").stderr
    assert used.workspace.action("fire:5").state == "done"


@pytest.mark.parametrize("way", ["restore", "import", "afresh"])
def test_adding_a_server_stops_actions_until_the_ledger_is_moved_or_waived(used, postgres, way):
    backup = used.write("backup.jsonl", "".join(used.workspace.export()))
    used.configure(store={"url": postgres, "workspace": os.urandom(8).hex()}, recall={"model": "none"})
    assert "LEFT BEHIND" in used.wake().splitlines()[0]
    used.run("once", "fire:1", "--", "true", status=1)
    used.run(*{"restore": ["restore"], "import": ["import", backup], "afresh": ["restore", "--afresh"]}[way])
    assert used.workspace.once("fire:1", lambda: "").ran == (way == "afresh")
    assert ("Never open a hot kiln" in used.wake()) == (way != "afresh")


def test_leaving_a_server_or_losing_its_url_stops_actions(tmp_path, postgres):
    site = Site(tmp_path / "kiln", postgres)
    site.workspace.once("fire:1", lambda: "")
    name, site.store = site.store["store"]["workspace"], {}
    site.configure(store={"url": postgres.replace("127.0.0.1", "localhost"), "workspace": name})
    site.run("once", "fire:2", "--", "true")
    for store in ({"url": postgres, "workspace": f"{name}2"}, {}):
        site.configure(store=store)
        assert name in site.run("once", "fire:1", "--", "true", status=1).stderr
    delete_state(site)
    site.configure(store={"workspace": name})
    assert "no URL is given" in site.run("once", "fire:1", "--", "true", status=1).stderr


@pytest.mark.parametrize("ours", ["done", "running", "in_doubt"])
@pytest.mark.parametrize("theirs", ["done", "running", "in_doubt", "released"])
def test_an_import_never_weakens_a_key(site, tmp_path, ours, theirs):
    other, tokens = Site(tmp_path / "other"), []
    for workspace, state in ((site.workspace, ours), (other.workspace, theirs)):
        tokens.append(workspace.claim("pay", lease="1ms" if state == "in_doubt" else "1h").token)
        if state in ("done", "released"):
            (workspace.done if state == "done" else workspace.release)("pay")
    site.workspace.import_(site.write("theirs.jsonl", "".join(other.workspace.export())), embed=False)
    assert site.workspace.action("pay").state == ("done" if theirs == "done" else ours)
    assert site.workspace.done("pay", token=tokens[0]).state == "done"


def test_what_was_written_or_changed_since_the_last_snapshot_comes_back(used):
    old = used.workspace.memories(trajectory="fact").memories[0]
    new = used.workspace.remember("The kiln needs ten hours", replaces=old.capsule_id, tags=["kiln"], pin=True)
    used.workspace.note("done", "Swept the studio")
    loop, before = used.workspace.wake().loop, used.workspace.memories(everything=True)
    delete_state(used)
    used.workspace.restore()
    assert used.workspace.memories(everything=True) == before
    woken = used.workspace.wake()
    assert (woken.loop, new.capsule_id in woken.memories, "Swept the studio" in woken.text) == (loop + 1, True, True)


def test_a_store_too_large_for_a_hook_is_copied_in_an_idle_moment_and_only_when_it_has_changed(used, later):
    used.workspace.context.db.run("CREATE TABLE ballast AS SELECT zeroblob(33 * 1048576)")
    later(DAY)
    used.workspace.handoff()
    assert len(copies()) == 1
    for _ in range(2):
        work_a_little(used.workspace.context)
        later(DAY)
    assert [copy.stat().st_size > 2**25 for copy in copies()] == [False, True]
