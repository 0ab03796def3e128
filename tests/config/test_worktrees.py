import json

import pytest
from helpers import Site

import capsulekit

WHERE = {"title": "Where", "source": "command", "command": "cat place"}


@pytest.fixture
def repository(site):
    site.configure(WHERE, recall={"model": "none"})
    site.write("place", "main")
    site.git("init", "-qb", "main")
    site.git("add", ".")
    site.git("commit", "-qm", "Start")
    return site


def worktree(site, path):
    site.git("worktree", "add", "-q", str(path))
    (path / "place").write_text("the side")
    return path


@pytest.mark.parametrize("place", ["../side", ".claude/worktrees/inner"])
@pytest.mark.parametrize("is_committed", [True, False])
def test_worktrees_share_the_store_and_read_their_own_files(repository, place, is_committed):
    site = repository
    if not is_committed:
        site.git("rm", "-q", "--cached", "capsule.toml")
        site.git("commit", "-qm", "Keep it private")
    side = worktree(site, (site.home / place).resolve())
    (side / "deep").mkdir()
    site.run("once", "ship:1", "--", "true")
    assert "already done" in site.run("once", "ship:1", "--", "false", cwd=side / "deep").stdout
    site.run("note", "next", "Sand the rail", cwd=side)
    assert "- the side" in site.run("wake", cwd=side / "deep").stdout
    site.git("worktree", "remove", "--force", str(side))
    assert "Sand the rail" in site.wake()


def test_a_hook_that_names_the_main_worktree_reads_the_sessions_and_keeps_its_approvals(repository):
    repository.run("connect", "claude-code")
    side = worktree(repository, repository.home.parent / "side")
    payload = json.dumps({"hook_event_name": "SessionStart", "cwd": str(side)})
    assert "- the side" in repository.run("hook", "claude-code", "--home", repository.home, input=payload).stdout


def test_the_worktrees_of_a_bare_repository_share_a_store(repository, tmp_path):
    repository.git("clone", "-q", "--bare", ".", str(tmp_path / "bare.git"))
    for name in ("one", "two"):
        repository.git("-C", str(tmp_path / "bare.git"), "worktree", "add", "-q", str(tmp_path / name))
    assert [capsulekit.open(tmp_path / name).once("ship:1", lambda: "").ran for name in ("one", "two")] == [True, False]


def test_a_submodule_is_a_project_of_its_own_with_its_own_worktrees(repository, tmp_path):
    outer = Site(tmp_path / "outer")
    outer.git("init", "-q")
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(repository.home), "inner")
    outer.git("-C", "inner", "worktree", "add", "-q", str(tmp_path / "side"))
    folders = (outer.home, outer.home / "inner", tmp_path / "side")
    assert [capsulekit.open(folder).once("ship:1", lambda: "").ran for folder in folders] == [True, True, False]
