import shlex
import subprocess
import time

import pytest
from helpers import CAPSULE, is_running, on_both_stores, pids_in, sqlite_only, wait_for

pytestmark = on_both_stores

LINGER = "setsid sleep 60 & echo $$ $! >> pids; sleep 60"
QUIET = {"stderr": subprocess.DEVNULL}


def test_each_loop_gets_the_wake_text_and_counts_once(site):
    inner = shlex.join(CAPSULE)
    script = f"head -1; {inner} wake | head -1; {inner} note doing step-$CAPSULE_LOOP >/dev/null"
    lines = site.run("--agent", "billing", "run", "--loops", 2, "--", "sh", "-c", script).stdout.splitlines()
    assert [line.split(", ")[:2] for line in lines] == [["# capsule wake: billing", f"loop {n}"] for n in (1, 1, 2, 2)]
    folder = site.home / ".capsule/agents/billing"
    assert "step-2" in (folder / ".loop-handoff.md").read_text()
    assert (folder / "heartbeat").exists()
    assert site.workspace.wake().loop == 1


def test_only_the_next_instance_is_told_of_a_crash(site):
    output = site.run("run", "--loops", 3, "--", "sh", "-c", "cat; [ $CAPSULE_LOOP != 1 ] || exit 3").stdout
    told = [
        "(loop 1) crashed: it ended with exit status 3" in text for text in f"\n{output}".split("\n# capsule wake")[1:]
    ]
    assert told == [False, True, False]


def test_a_hung_loop_is_killed_with_its_children(site):
    site.run("run", "--loops", 1, "--timeout", "3s", "--", "sh", "-c", LINGER, status=1)
    assert pids_in(site.home / "pids")
    assert not any(map(is_running, pids_in(site.home / "pids")))
    assert "hung, and was killed at its time limit" in site.wake()


def test_failures_back_off(site):

    starts = []
    site.workspace.run(["false"], every=0.1, timeout=60, loops=4, log=lambda _: starts.append(time.monotonic()))
    assert starts[3] - starts[2] >= 0.4


def test_a_second_runner_is_refused_and_sigterm_leaves_no_child(site):
    with site.start("run", "--", "sh", "-c", LINGER, **QUIET) as runner:
        pids = wait_for(lambda: pids_in(site.home / "pids"))
        assert f"process {runner.pid}" in site.run("run", "--loops", 1, "true", status=1).stderr
        site.run("--agent", "billing", "run", "--loops", 1, "true")
        assert "last instance" not in site.wake()
        runner.terminate()
    assert runner.returncode == 0
    assert not any(map(is_running, pids))


def test_a_killed_runners_orphans_end_with_the_next_runner(site):
    with site.start("run", "--", "sh", "-c", LINGER, **QUIET) as runner:
        pids = wait_for(lambda: pids_in(site.home / "pids"))
        runner.kill()
    assert "(loop 1) was cut short" in site.run("run", "--loops", 1, "cat").stdout
    assert not any(map(is_running, pids))


def test_a_broken_config_pauses_the_runner(site):
    done = site.run("run", "--loops", 2, "--", "sh", "-c", "echo '[oops' >> capsule.toml; echo ran")
    assert done.stdout == "ran\n"
    assert "no instance was started" in done.stderr


@pytest.mark.parametrize("arguments", [("--", "no-such-agent"), ("--every", "soon", "true")])
@sqlite_only
def test_bad_usage_counts_no_loop(site, arguments):
    site.run("run", *arguments, status=2)
    assert site.workspace.wake().loop == 1


@sqlite_only
@pytest.mark.long
def test_60_loops_of_crashes_hangs_and_kills(site):
    site.write(
        "agent.sh",
        """echo $CAPSULE_LOOP >> loops
        setsid sleep 60 & echo $$ $! >> pids
        case $(( $(echo $CAPSULE_LOOP | cksum | cut -d' ' -f1) % 16 )) in
            0|1) exit 1;; 2) sleep 60;; 3|4) kill -9 $$;;
        esac""",
    )
    log = site.run("run", "--loops", 60, "--timeout", "1.5s", "sh", "agent.sh").stderr
    assert pids_in(site.home / "loops") == list(range(1, 61))
    assert all(ending in log for ending in ("exit status 1", "hung", "signal 9", "ended well"))
    assert not any(map(is_running, pids_in(site.home / "pids")))
