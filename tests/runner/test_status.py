import json
import os
import re
import shlex
import signal
import subprocess
import sys
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from apprise.plugins.custom_json import NotifyJSON
from chat_server import serving
from helpers import CAPSULE, ROOT, Site, on_both_stores, pids_in, sqlite_only, wait_for
from month import month
from servers import free_port

from capsulekit.runner.output import tokens_in

pytestmark = on_both_stores
TO_A_FILE = {"command": "cat >> alerts"}


def codes(site):
    return [problem.code for problem in site.workspace.status().problems]


def alerts(site):
    return (site.home / "alerts").read_text().splitlines()


def put_in_doubt(site, key="reply:7"):
    with pytest.raises(ZeroDivisionError):
        site.workspace.once(key, lambda: 1 / 0)


def test_failed_loops_are_told_once_with_their_cause_and_once_when_they_end(site):
    site.configure(alert=TO_A_FILE)
    crash = ("--", "sh", "-c", "echo 'quota used up, password=hunter2secret' >&2; exit 1")
    site.run("run", "--loops", 2, *crash, status=1)
    site.run("status")
    for _ in range(2):
        site.run("run", "--loops", 1, *crash, status=1)
    [agent, _] = site.json("status", "--alert", status=1)["agents"]
    assert (agent["state"], len(agent["loops"])) == ("failing", 4)
    site.run("doctor", status=1)
    told = site.run("run", "--loops", 1, "cat").stdout
    assert all(words in told for words in ("4 loops in a row", "quota used up"))
    assert [line.split()[0] for line in alerts(site) if "quota used up" in line] == ["Problem", "Over"]
    assert site.json("status")["agents"][0]["last_good"]["loop"] == 5
    assert sum('"type":"loop"' in line for line in site.workspace.export()) == 5
    assert b"hunter2secret" not in site.stored_bytes()


def test_a_frozen_runner_is_overdue_and_a_killed_one_is_dead(site, later):
    with site.start("run", "--", "sh", "-c", "echo $$ > pids; exec sleep 60") as runner:
        [child] = wait_for(lambda: pids_in(site.home / "pids"))
        assert (site.workspace.status().agents[0].state, codes(site)) == ("working", [])
        later(3700)
        assert codes(site) == ["loop_overdue"]
        runner.kill()
    os.kill(child, signal.SIGKILL)
    agent = site.workspace.status().agents[0]
    assert (agent.state, codes(site)) == ("dead", ["runner_dead"])
    assert "cut short" in agent.loops[0].failure


def test_another_host_sees_a_runner_fall_silent_and_no_alert_is_sent_twice(postgres, tmp_path, later):
    one, other = (Site(tmp_path / name, postgres, tmp_path.name) for name in ("one", "other"))
    with one.start("run", "--", "touch", "ran", stderr=subprocess.DEVNULL) as runner:
        wait_for(lambda: other.workspace.status().agents[0].last_good)
        runner.kill()
    other.workspace.context.db.run("UPDATE agents SET host = 'elsewhere'")
    assert other.workspace.status().agents[0].state == "waiting"
    put_in_doubt(one)
    for site in (one, other):
        site.configure(alert={"command": "cat >> ../alerts"})
        site.run("status", "--alert", status=1)
    assert (tmp_path / "alerts").read_text().count("in doubt") == 1
    later(200)
    assert other.workspace.status().agents[0].state == "dead"


def test_a_source_that_keeps_failing_is_a_problem_and_status_runs_none(site):
    site.configure({"title": "Stock", "source": "command", "command": "echo x >> runs; cat stock"})
    assert [bool(site.wake() and codes(site)) for _ in range(3)] == [False, False, True]
    assert (site.home / "runs").read_text() == "x\n" * 3
    site.write("stock", "9")
    assert site.wake()
    assert codes(site) == []


def test_a_failed_delivery_is_tried_again_and_stops_no_loop(site):
    site.configure(alert={"command": "test -e working && cat >> alerts"})
    put_in_doubt(site)
    assert "will be tried again" in site.run("run", "--loops", 1, "true").stderr
    site.workspace.done("reply:7")
    site.write("working", "")
    for _ in range(2):
        site.run("status", "--alert")
    assert [line.split()[0] for line in alerts(site)] == ["Problem", "Over"]


def test_a_store_that_cannot_be_reached_is_told_once(own_postgres, tmp_path):
    site = Site(tmp_path / "home", own_postgres.url)
    site.configure(alert=TO_A_FILE)
    own_postgres.stop()
    for _ in range(2):
        site.run("status", "--alert", status=1)
    own_postgres.start()
    site.run("status", "--alert")
    assert [line.split()[0] for line in alerts(site)] == ["Problem", "Over"]


@sqlite_only
def test_an_alert_reaches_a_mail_server_through_apprise(site):
    async def receive(_, __, envelope):
        mails.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"

    mails, server = [], Controller(SimpleNamespace(handle_DATA=receive), hostname="127.0.0.1", port=free_port())
    site.configure(alert={"urls": [f"mailto://127.0.0.1:{server.port}?from=agent@example.com&to=me@example.com"]})
    put_in_doubt(site)
    server.start()
    try:
        site.run("status", "--alert", status=1)
    finally:
        server.stop()
    assert ["reply:7 is in doubt" in mail.get_body(("plain",)).get_content() for mail in mails] == [True]


def test_a_long_alert_is_split_for_a_service_with_a_limit(site, monkeypatch):
    class Service(BaseHTTPRequestHandler):
        def do_POST(self):
            sent.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"])
            self.send_response(200 if len(sent[-1]) <= 1024 else 400)
            self.end_headers()

    sent, keys = [], [f"reply:{number}" for number in range(10, 20)]
    monkeypatch.setattr(NotifyJSON, "body_maxlen", 1024)  # as Pushover's is
    for key in keys:
        put_in_doubt(site, key)
    with serving(Service) as address:
        site.configure(alert={"urls": [address.replace("http", "json")]})
        assert site.workspace.alert(site.workspace.status()) == []
        assert site.workspace.alert(site.workspace.status()) == []
    assert max(map(len, sent)) <= 1024
    assert ["".join(sent).count(f"{key} is in doubt") for key in keys] == [1] * 10


@sqlite_only
def test_a_broken_configuration_stops_the_heartbeat_and_is_alerted(site):
    site.configure(alert=TO_A_FILE)
    script = "echo '[oops' >> capsule.toml; touch -t 200001010000 .capsule/heartbeat"
    site.run("run", "--loops", 3, "--", "sh", "-c", script)
    assert (site.home / ".capsule/heartbeat").stat().st_mtime < 1e9
    assert ["not valid TOML" in line for line in alerts(site)] == [True]
    assert "not valid TOML" in site.run("status", status=1).stdout


def test_only_a_change_starts_a_loop(site):
    def runs(*options, command="true", status=0):
        return "skipped" not in site.run("run", "--if-changed", "--loops", 1, *options, command, status=status).stderr

    site.database("shop.db", "CREATE TABLE t (id); INSERT INTO t VALUES (1), (2)")
    rows = {"title": "Rows", "source": "sql", "database": "shop.db", "query": "SELECT id FROM t", "limit": 1}
    site.configure(rows, {"title": "Age", "source": "file", "path": "capsule.toml", "tail": False})
    assert runs()
    site.workspace.note("done", "Looked around")
    assert not runs()
    changes = (
        lambda: site.database("shop.db", "UPDATE t SET id = 3 WHERE id = 2"),
        lambda: site.workspace.note("priority", "Refunds"),
        lambda: put_in_doubt(site),
        lambda: site.run("--agent", "billing", "note", "observation", "The bank is slow"),
    )
    for change in changes:
        change()
        assert [runs(), runs()] == [True, False]
    assert [runs("--max-rest", "1ms", command="false", status=1), runs()] == [True, True]


def test_a_note_that_falls_due_is_a_change_and_the_runner_consolidates(site, later):
    def ran():
        log = []
        site.workspace.run(["true"], every=0, timeout=60, loops=1, if_changed=True, log=log.append)
        return "ended well" in log[0]

    site.configure(recall={"model": "none"})
    site.workspace.note("next", "Ring the bank", on="tomorrow")
    site.workspace.note("done", "Shipped by rail", why="lorries dent kettles")
    assert [ran(), ran(), site.workspace.memories().total] == [True, False, 0]
    later(2 * 86400)
    assert [ran(), ran(), site.workspace.memories().total] == [True, False, 1]


@pytest.mark.parametrize("reads", ["cat", "true"])
@sqlite_only
def test_a_connected_client_gets_the_wake_text_once_however_it_is_started(site, reads):
    site.write("start.json", json.dumps({"hook_event_name": "SessionStart", "session_id": "s"}))
    hook = f"{shlex.join(CAPSULE)} hook codex < start.json"
    assert (
        site.run("run", "--loops", 1, "--", "sh", "-c", f"{reads}; {hook}; {hook}").stdout.count("# capsule wake") == 2
    )


@pytest.mark.parametrize(
    ("errors", "output", "tokens"),
    [
        ("", '{"type": "x"}\n{"usage": {"input_tokens": 5, "output_tokens": 2, "cache_read_input_tokens": 1}}', 8),
        ("", json.dumps({"stats": {"models": {"a": {"tokens": {"total": 9}}}}}, indent=2), 9),
        ("tokens used\n1,204\n", "Done.", 1204),
        ("", '{"usage": "high"}', None),
    ],
)
def test_tokens_as_clients_report_them(errors, output, tokens):
    assert tokens_in(errors, output) == tokens


@pytest.mark.long
def test_two_days_of_the_month(tmp_path):
    found = month(tmp_path, days=2)
    assert set(found.alerts.values()) == {(1, 1)}
    assert found.idle_skipped >= 0.8
    faults = (found.other_alerts, found.unanswered, found.answered_twice, found.uncounted_in_wake, found.changes_missed)
    assert faults == (0, 0, 0, 0, 0)


def test_the_support_examples_wake_is_enough_to_answer_a_ticket(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/support")
    monkeypatch.setenv("PATH", f"{sys.prefix}/bin:{os.environ['PATH']}")
    from demo import build_shop

    def wake():
        return subprocess.check_output([*CAPSULE, "wake"], cwd=tmp_path, text=True)

    build_shop(tmp_path, free_port())
    ticket = re.search(r"id=(\d+)", wake())[1]
    for command in re.findall(r"(?m)^\d\. .*`(.*)`", wake()):
        subprocess.run(command.replace("ID", ticket), shell=True, cwd=tmp_path, check=True)
    assert (tmp_path / "sent.txt").read_text() == "To customer2@example.com: TEXT\n"
    assert f"id={ticket}" not in wake()
