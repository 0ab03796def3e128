"""A project keeps its memory and its ledger wherever it goes, and no other project gets them."""

import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

import capsulekit
from capsulekit.config import user_data
from capsulekit.config.finding import Seeker, find_paths, known_workspaces
from capsulekit.workspace import Workspace

START = "git init -qb main {options} {name} && git -C {name} commit -q --allow-empty -m {message}"


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch, sealed):
    monkeypatch.chdir(tmp_path)
    for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
        monkeypatch.setenv(f"GIT_{name}", "t@example.com")
    user_data.set_connected("claude-code", connected=True)


def sh(command):
    subprocess.run(command, shell=True, check=True, capture_output=True)


def repository(name, options=""):
    sh(START.format(name=name, options=options, message=uuid.uuid4()))


def at(folder):
    return Workspace(find_paths(start=folder, seeker=Seeker.CLIENT))


def pay(folder):
    with at(folder) as workspace:
        try:
            return "ran" if workspace.once("pay:1", lambda: "").ran else "done"
        except capsulekit.ActionInDoubt:
            return "in doubt"
        except capsulekit.LedgerIncomplete:
            return "refused"


def approve(folder):
    Path(folder, "capsule.toml").write_text("")
    with capsulekit.open(folder) as workspace:
        workspace.approve()


@pytest.mark.parametrize("is_personal", [True, False])
@pytest.mark.parametrize(
    ("change", "place"),
    [
        ("mv shop store", "store"),
        ("cp -a shop copy && rm -rf shop", "copy"),  # as a move to another disk does
        ("git -C shop remote add origin https://example.com/shop", "shop"),
        ("rm -rf shop/.git", "shop"),
        ("git -C shop stash -uq", "shop"),
        ("git -C shop worktree add -q ../side && mv shop store && git -C store worktree repair", "side"),
        ("git -C shop -c protocol.file.allow=always submodule add -q ../lib lib", "shop/lib"),
        ("mv lib shop && git -C shop submodule add -q ./lib lib", "shop/lib"),
    ],
)
def test_the_ledger_follows_the_repository(is_personal, change, place):
    repository("shop")
    repository("lib")
    if not is_personal:
        approve("shop")
    assert pay("shop") == "ran"
    sh(change)
    assert pay(place) == "done"
    assert len(known_workspaces()) == 1


@pytest.mark.parametrize(("is_personal", "outcome"), [(True, "done"), (False, "refused")])
def test_a_new_clone_at_the_same_path_is_the_same_project(is_personal, outcome):
    repository("shop")
    if not is_personal:
        approve("shop")
    pay("shop")
    sh("git clone -q --bare shop shop.git && rm -rf shop && git clone -q shop.git shop")
    assert pay("shop") == outcome
    at("shop").restore()
    assert pay("shop") == "done"


def test_a_renamed_project_is_recognised_without_git(monkeypatch):
    repository("shop")
    pay("shop")
    Path("shop").rename("store")
    monkeypatch.setattr(subprocess, "Popen", pytest.fail)
    assert pay("store") == "done"


def test_another_repository_at_the_same_path_inherits_neither_ledger_nor_approval():
    repository("shop")
    approve("shop")
    pay("shop")
    shutil.rmtree("shop")
    repository("shop")
    Path("shop/capsule.toml").write_text("")
    assert at("shop").paths.waiting
    assert pay("shop") == "ran"
    assert known_workspaces() == [at("shop").paths.main]


def test_a_history_begun_anew_in_the_same_folder_leaves_earlier_actions_in_doubt_until_they_are_settled():
    repository("shop")
    pay("shop")
    shutil.rmtree("shop/.git")
    repository("shop")
    assert pay("shop") == "in doubt"
    assert at("shop").once("pay:2", lambda: "").ran
    at("shop").release("pay:1")
    assert pay("shop") == "ran"


def test_an_action_in_one_of_two_ledgers_of_a_project_is_in_doubt_in_the_other():
    repository("shop")
    pay("shop")
    program = capsulekit.init("shop")
    with pytest.raises(capsulekit.ActionInDoubt, match="another ledger"):
        program.once("pay:1", pytest.fail)
    program.once("pay:2", lambda: "")
    sh("git -C shop clean -qfdx")
    with pytest.raises(capsulekit.ActionInDoubt, match="another ledger"):
        at("shop").once("pay:2", pytest.fail)


@pytest.mark.parametrize("is_personal", [True, False])
@pytest.mark.parametrize("places", [("shop", "side"), ("side", "shop")])
@pytest.mark.parametrize("layout", ["separate", "bare"])
def test_a_git_folder_that_lies_apart_still_gives_one_ledger(is_personal, places, layout):
    repository("shop", "--separate-git-dir=kept" if layout == "separate" else "")
    if layout == "bare":
        sh("mv shop/.git shop/.bare && echo 'gitdir: ./.bare' > shop/.git && git -C shop config core.bare true")
    sh("git -C shop worktree add -q ../side")
    if not is_personal:
        approve(places[0])
    assert list(map(pay, places)) == ["ran", "done"]


def test_outside_git_a_folder_belongs_to_the_nearest_workspace_but_not_to_that_of_the_home_folder():
    home = Path.home()
    for name in ("thesis/chapters", "letters"):
        (home / name).mkdir(parents=True)
    repository(home / "shop")
    approve(home)
    assert [pay(home / name) for name in ("", "thesis", "letters", "shop")] == ["ran"] * 4
    (home / "thesis").rename(home / "book")
    assert pay(home / "book/chapters") == "done"


def test_what_was_filed_under_a_path_before_projects_had_an_identity_is_found():
    repository("shop")
    pay("shop")
    shutil.rmtree(user_data.data_folder() / "seen")
    assert user_data.personal_workspace(Path("shop").resolve())
    repository("other")
    pay("other")
    Path("shop").rename("store")
    assert pay("store") == "done"


@pytest.mark.parametrize("place", ["cafe", "shop"])
def test_a_second_project_from_the_same_starter_is_no_heir_of_the_first(place):
    repository("starter")
    sh("git clone -q starter shop")
    at("shop")
    sh("git -C shop remote set-url origin https://example.com/shop")
    pay("shop")
    sh("mv shop store")
    if place == "shop":
        at("store")
    sh(f"git clone -q starter {place}")
    assert (pay(place), pay("store")) == ("ran", "done")
    assert at(place).paths.state != at("store").paths.state


def test_a_workspace_that_is_moved_within_its_repository_keeps_its_approval_and_its_copies():
    repository("shop")
    Path("shop/bot").mkdir()
    approve("shop/bot")
    pay("shop/bot")
    sh("mv shop/bot shop/desk")
    assert (at("shop/desk").paths.waiting, pay("shop/desk")) == (None, "done")
    shutil.rmtree("shop/desk/.capsule")
    assert pay("shop/desk") == "refused"


@pytest.mark.parametrize(("first", "top"), [("work/app", "work"), ("work", "work/app")])
def test_what_was_done_before_git_came_is_in_doubt_but_not_in_a_new_repository(first, top, monkeypatch):
    Path("work/app").mkdir(parents=True)
    at(first)
    assert pay("work/app") == "ran"
    repository("work/new")
    assert pay("work/new") == "ran"
    monkeypatch.setattr("capsulekit.config.finding._MADE_TOGETHER", 0)
    repository(top)
    assert pay("work/app") == "in doubt"


def test_an_excluded_folder_stays_so_under_a_new_name(site):
    repository("diary")
    site.run("projects", "--exclude", Path("diary").resolve())
    Path("diary").rename("journal")
    with pytest.raises(capsulekit.NoWorkspace):
        at("journal")
