import asyncio
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import chaos
import pytest
from helpers import ROOT, is_running, on_both_stores, pids_in, wait_for

import capsulekit
from capsulekit import ActionDone, ActionInDoubt, ActionRunning, BadInput, NotStarted, StaleClaim

pytestmark = on_both_stores

SEND = ("--", "sh", "-c", "echo mail >> sent; echo queued as 77")


def sent(site):
    return len((site.home / "sent").read_text().split()) if (site.home / "sent").exists() else 0


def states(site):
    return {action["key"]: action["state"] for action in site.json("ledger", "list")["actions"]}


def fail():
    raise ConnectionError("the line dropped")


def in_doubt(workspace, key):
    with pytest.raises(ConnectionError):
        workspace.once(key, fail)


def test_a_repeat_does_not_run_and_says_when_and_what(site):
    assert site.run("once", "reply:1", *SEND).stdout == "queued as 77\n"
    repeat = site.run("--agent", "billing", "once", "reply:1", *SEND).stdout
    assert "already done by support at 20" in repeat
    assert "queued as 77" in repeat
    assert sent(site) == 1


def test_the_outcome_is_the_same_text_on_a_repeat_and_keys_are_exact(site):
    once = site.workspace.once
    assert once("a", lambda: 41) == capsulekit.Outcome("a", "done", True, "41")
    assert once("a", fail) == capsulekit.Outcome("a", "done", False, "41")
    assert once("A", lambda: None).ran
    assert once("a ", lambda: None).ran


def test_the_claim_is_stored_before_the_action_starts(site):
    assert site.workspace.once("k", lambda: states(site)).result == "{'k': 'running'}"


def test_stdin_output_and_status_pass_through(site):
    done = site.run("once", "k", "--", "sh", "-c", "cat; echo oops >&2; exit 7", input="body", status=7)
    assert done.stdout == "body"
    assert done.stderr.startswith("oops\n")
    again = site.run("once", "k", *SEND, status=75).stderr
    assert f"`capsule ledger done k --attempt {site.workspace.action('k').attempt}`" in again
    assert f"`capsule ledger release k --attempt {site.workspace.action('k').attempt}`" in again
    site.run("once", "other", "--", "sh", "-c", "exit 75", status=1)
    assert sent(site) == 0


def test_json_stays_one_object_beside_the_commands_output(site):
    done = site.run("once", "--json", "k", *SEND)
    assert done.stdout == '{"key": "k", "state": "done", "ran": true, "result": "queued as 77"}\n'


def test_a_signal_reaches_the_command(site):
    script = "trap 'exit 9' TERM; echo $$ > pid; while :; do sleep 0.05; done"
    with site.start("once", "k", "--", "sh", "-c", script, stderr=subprocess.DEVNULL) as owner:
        wait_for(lambda: pids_in(site.home / "pid"))
        site.run("once", "k", *SEND, status=75)
        assert states(site) == {"k": "running"}
        owner.terminate()
    assert (owner.returncode, states(site)) == (9, {"k": "in_doubt"})


def test_a_command_that_cannot_start_frees_its_key(site):
    assert "cannot start ./absent" in site.run("once", "k", "--", "./absent", status=127).stderr
    assert states(site) == {"k": "released"}
    site.run("once", "k", *SEND)
    assert sent(site) == 1


def test_a_callable_can_say_that_it_never_started(site):
    def refuse():
        raise NotStarted("no connection")

    with pytest.raises(NotStarted):
        site.workspace.once("k", refuse)
    assert site.workspace.once("k", lambda: None).ran


@pytest.mark.parametrize(
    "child",
    [
        "env -i /bin/sleep 60",  # keeps the lock, loses the mark
        f'{sys.executable} -c \'import os; os.closerange(3, 99); os.setsid(); os.execlp("sleep", "sleep", "60")\'',
    ],
)
def test_a_killed_owners_child_keeps_the_key_until_it_ends(site, child):
    with site.start("once", "k", "--", "sh", "-c", f"{child} & echo $$ $! > pids; wait") as owner:
        shell, orphan = wait_for(lambda: pids_in(site.home / "pids"))
        owner.kill()
    os.kill(shell, signal.SIGKILL)
    try:
        assert states(site) == {"k": "running"}
        assert "still lives" in site.run("ledger", "release", "k", status=75).stderr
        site.run("once", "k", "--retry", *SEND, status=75)
    finally:
        os.kill(orphan, signal.SIGKILL)
    wait_for(lambda: not is_running(orphan))
    assert states(site) == {"k": "in_doubt"}
    site.run("ledger", "release", "k")
    site.run("once", "k", *SEND)
    assert sent(site) == 1
    assert not list((site.home / ".capsule/owners").iterdir())


def test_a_failed_command_is_not_retried_while_its_background_child_lives(site):
    site.run("once", "k", "--", "sh", "-c", "sleep 60 >/dev/null 2>&1 & echo $! > pid; exit 1", status=1)
    try:
        site.run("once", "k", "--retry", *SEND, status=75)
        site.run("once", "k", "--check", "false", *SEND, status=75)
    finally:
        os.kill(pids_in(site.home / "pid")[0], signal.SIGKILL)
    assert sent(site) == 0


def test_a_background_child_can_still_print_after_once_returns(site):
    process = site.start("once", "k", "--", "sh", "-c", "(sleep 0.5; echo late) & echo early", stdout=subprocess.PIPE)
    assert (process.communicate()[0], process.returncode) == ("early\nlate\n", 0)


def test_a_live_owner_outlasts_the_loss_of_its_lock_file(site):
    def act():
        for file in (site.home / ".capsule/owners").iterdir():
            file.unlink()
        site.run("ledger", "release", "k", status=75)
        return states(site)["k"]

    assert site.workspace.once("k", act).result == "running"


@pytest.mark.parametrize(
    ("check", "status", "mails", "state"),
    [
        ("true", 0, 0, "done"),
        ("false", 0, 1, "done"),
        ("exit 2", 75, 0, "in_doubt"),
        ("echo crashed >&2; exit 1", 75, 0, "in_doubt"),
    ],
)
def test_a_check_settles_doubt_only_with_a_clear_answer(site, check, status, mails, state):
    in_doubt(site.workspace, "k")
    site.run("once", "k", "--check", check, *SEND, status=status)
    assert (sent(site), states(site)) == (mails, {"k": state})


def test_a_check_that_is_overtaken_frees_no_newer_claim(site):
    workspace = site.workspace
    in_doubt(workspace, "k")

    def slow_check():
        workspace.release("k")
        in_doubt(workspace, "k")
        return False

    with pytest.raises(ActionInDoubt):
        workspace.once("k", lambda: "twice", check=slow_check)


def test_retry_and_period(site, later):
    once = site.workspace.once
    in_doubt(site.workspace, "k")
    assert once("k", lambda: 1, retry=True, every="3h").ran
    later(2 * 3600)
    assert once("k", lambda: 2, retry=True, every="3h").result == "1"
    later(3601)
    assert not once("k", lambda: 3).ran
    assert once("k", lambda: 4, every="3h").result == "4"


def test_async_actions_and_checks(site):
    once, calls = site.workspace.once, []

    async def send():
        await asyncio.sleep(0.01)
        calls.append(site.workspace.actions("running").total)
        return "sent"

    async def happened():
        return True

    async def main():
        first, second = await asyncio.gather(once("a", send), once("a", send), return_exceptions=True)
        assert first.result == "sent"
        assert isinstance(second, ActionRunning)
        assert [(await once("b", lambda: send())).ran for _ in range(2)] == [True, False]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(once("c", lambda: asyncio.sleep(60)), 0.01)
        assert site.workspace.action("c").state == "in_doubt"
        assert not (await once("c", send, check=happened)).ran

    asyncio.run(main())
    assert calls == [1, 1]


def test_threads_share_one_workspace(site):
    def attempt(number):
        try:
            return site.workspace.once(f"k{number % 5}", lambda: None).ran
        except ActionRunning:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(attempt, range(80))) == 5


def test_steps_from_the_command_line(site):
    token = site.json("ledger", "claim", "k")["actions"][0]["token"]
    site.run("ledger", "claim", "k", status=75)
    site.run("ledger", "done", "k", "--token", token, "--result", "by hand")
    assert "by hand" in site.run("ledger", "claim", "k", status=1).stderr
    assert "--force" in site.run("ledger", "release", "k", status=1).stderr
    site.run("ledger", "release", "k", "--force")
    site.run("ledger", "release", "typo", status=2)
    history = site.json("ledger", "list", "--key", "k")["actions"][0]["history"]
    assert [change["state"] for change in history] == ["running", "done", "released"]


def test_a_lease_runs_out_and_a_stale_owner_cannot_overwrite(site, later):
    workspace = site.workspace
    old = workspace.claim("k", lease="1m")
    later(61)
    with pytest.raises(ActionInDoubt, match="lease ran out"):
        workspace.claim("k")
    workspace.release("k")
    new = workspace.claim("k")
    for step in (workspace.done, workspace.release):
        with pytest.raises(StaleClaim):
            step("k", token=old.token)
    assert workspace.action("k").state == "running"
    assert "too late" in workspace.action("k").history[-1].detail
    later(3600)
    assert workspace.done("k", "slow", token=new.token).state == "done"
    with pytest.raises(ActionDone):
        workspace.claim("k")


def test_secrets_stay_out_of_keys_and_results_and_keys_stay_apart(site):
    first, second = "ghp_" + "a1" * 18, "ghp_" + "b2" * 18
    outcome = site.workspace.once(f"rotate:{first}", lambda: f"new token {second}")
    assert site.workspace.once(f"rotate:{second}", lambda: None).ran
    assert not site.workspace.once(f"rotate:{first}", fail).ran
    assert site.workspace.action(outcome.key).detail == "new token [REDACTED]"
    assert b"ghp_" not in site.stored_bytes()


@pytest.mark.parametrize("key", ["", "  ", "a\n## Rules", "a\x1b[2J", "k" * 501])
def test_a_bad_key_is_refused(site, key):
    with pytest.raises(BadInput):
        site.workspace.once(key, fail)


def test_wake_lists_doubt_first_and_counts_the_rest(site):
    for number in range(25):
        site.workspace.done(f"done:{number}")
    site.workspace.claim("busy")
    in_doubt(site.workspace, "lost")
    text = site.wake()
    assert text.index("- lost") < text.index("- busy") < text.index("- done:24") < text.index("## Handoff")
    assert "(15 more: `capsule ledger list --state done`)" in text
    assert "- lost" in (site.home / ".loop-handoff.md").read_text()


def test_five_doubts_and_their_count_outrank_the_handoff(site):
    site.configure(budget={"bytes": 900})
    for number in range(12):
        in_doubt(site.workspace, f"k{number}")
        site.workspace.note("next", f"Step {number} " + "x" * 80)
    text = site.wake()
    assert "12 actions in doubt" in text
    assert text.count("the line dropped") >= 5


@pytest.mark.parametrize("checked", [False, True])
def test_no_effect_happens_twice_under_kill_9(tmp_path, checked):
    tally = chaos.race(tmp_path, keys=150, kills=30, checked=checked)
    assert (tally.twice, tally.unrecorded, tally.invented) == (0, 0, 0)
    assert tally.states.total() == 150
    assert tally.states.keys() <= {"done", "in_doubt"}
    assert not checked or tally.effects == tally.states["done"] == 150


def test_the_duplicate_reply_example():
    output = subprocess.check_output([sys.executable, ROOT / "examples/duplicate_reply/replay.py"], text=True)
    assert "Without the ledger, mails received: 2" in output
    assert "With the ledger, mails received: 1" in output


def test_a_settlement_of_an_earlier_attempt_changes_nothing(site, later):
    site.workspace.claim("k")
    later(3600)
    seen, [problem] = site.workspace.action("k"), site.workspace.status().problems
    assert f"attempt {seen.attempt}]" in site.wake()
    site.workspace.release("k", attempt=seen.attempt)
    site.workspace.claim("k")
    for settle in (site.workspace.done, site.workspace.release):
        with pytest.raises(capsulekit.StaleClaim):
            settle("k", attempt=seen.attempt)
    done, release = problem.text.split("`")[1::2]
    for printed in (done, release):
        assert "nothing was changed" in site.run(*printed.split()[1:], status=1).stderr
    assert site.workspace.action("k").state == "running"
