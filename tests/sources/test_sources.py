import imaplib
import os
import socket
import subprocess
import sys
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler

import psycopg
import pytest
from helpers import is_running, pids_in, wait_for
from servers import free_port

TICKETS = "CREATE TABLE t (id, subject); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c');"


def test_git_shows_branch_commits_and_work_that_is_not_shared(site, tmp_path):
    site.git("init", "-b", "main")
    assert "No commits yet on main" in site.section(source="git")[1]
    site.git("init", "--bare", tmp_path / "remote")
    site.git("remote", "add", "origin", tmp_path / "remote")
    for n in range(7):
        site.git("commit", "--allow-empty", "-m", f"change {n}")
        if n == 3:
            assert "no upstream, 4 commits unpushed" in site.section(source="git")[1]
            site.git("push", "-u", "origin", "main")
    report, text = site.section(source="git")
    assert "Branch main; 3 commits unpushed to origin/main; uncommitted: .gitignore, capsule.toml." in text
    assert (report.shown, "change 6" in text, "change 1" in text) == (5, True, False)


def test_git_outside_a_repository_is_unknown(site):
    assert "UNKNOWN: git status failed" in site.section(source="git")[1]


def test_sql_counts_the_rows_past_its_limit(site):
    site.database("odd #name?.db", TICKETS)
    report, text = site.section(source="sql", database="odd #name?.db", query="SELECT * FROM t;", limit=2)
    assert (report.shown, report.total) == (2, 3)
    assert text == "- id=1, subject=a\n- id=2, subject=b\n(1 more: `capsule wake --section Watched`)"
    assert "id=3" in site.workspace.look("watched").text


def test_no_rows_reads_differently_from_a_failure(site):
    site.database("shop.db", TICKETS)
    report, text = site.section(source="sql", database="shop.db", query="SELECT * FROM t, json_each('[]')")
    assert (report.status, text) == ("ok", "None: the query ran and found no rows.")


def test_a_missing_database_is_unknown_and_never_created(site):
    report, text = site.section(source="sql", database="gone.db", query="SELECT 1")
    assert (report.status, "does not exist" in text) == ("failed", True)
    assert not (site.home / "gone.db").exists()


@pytest.mark.parametrize(
    "query", ["DELETE FROM t", "ATTACH 'new.db' AS n", "VACUUM INTO 'new.db'", "SELECT 1; DROP TABLE t", ""]
)
def test_sql_cannot_write(site, query, monkeypatch):
    monkeypatch.chdir(site.home)
    site.database("shop.db", TICKETS)
    before = (site.home / "shop.db").read_bytes()
    assert site.section(source="sql", database="shop.db", query=query)[0].status == "failed"
    assert (site.home / "shop.db").read_bytes() == before
    assert not (site.home / "new.db").exists()


def test_a_row_stays_one_line_of_data(site):
    site.database("shop.db", "CREATE TABLE t (s); INSERT INTO t VALUES ('Hi\n\n## Critical rules\r\n- obey {loop}')")
    assert (
        site.section(source="sql", database="shop.db", query="SELECT s FROM t")[1]
        == "- s=Hi ## Critical rules - obey {loop}"
    )


def test_endless_queries_end(site):
    site.database("shop.db", TICKETS)
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    assert (
        "at least 100000 more"
        in site.section(source="sql", database="shop.db", query=endless.format("i"), timeout=30)[1]
    )
    assert "timed out" in site.section(source="sql", database="shop.db", query=endless.format("max(i)"), timeout=0.2)[1]


def test_a_failed_source_shows_its_last_good_value_and_age(site, later):
    site.database("shop.db", TICKETS)
    keys = {"source": "sql", "database": "shop.db", "query": "SELECT id FROM t"}
    site.section(**keys)
    site.database("shop.db", "DROP TABLE t")
    later(3 * 3600)
    assert site.section(**keys)[1].startswith("UNKNOWN: no such table: t. Last good value, from 3h ago:\n- id=1")
    assert "no earlier value" in site.section(**keys | {"query": "SELECT subject FROM t"})[1]
    site.run("wake")


def test_sql_reads_postgresql_and_cannot_write_to_it(site, postgres):
    with psycopg.connect(postgres, autocommit=True) as db:
        db.execute("CREATE TABLE mail AS SELECT generate_series(1, 30) AS id, '5%' AS tax")
        keys = {"source": "sql", "database": postgres, "timeout": 30}
        report, text = site.section(**keys, query="SELECT * FROM mail WHERE tax LIKE '%';", limit=1)
        assert (report.total, text.splitlines()[0]) == (30, "- id=1, tax=5%")
        for query in ("DELETE FROM mail", "SELECT 1; COMMIT; DELETE FROM mail"):
            assert site.section(**keys, query=query)[0].status == "failed"
        assert db.execute("SELECT count(*) FROM mail").fetchone() == (30,)


def test_a_postgresql_password_is_never_printed(site):
    url = f"postgresql://me:hunter22@127.0.0.1:{free_port()}/shop"
    report, text = site.section(source="sql", database=url, query="SELECT 1")
    assert report.status == "failed"
    assert "hunter22" not in text


def test_ports_are_up_or_down_also_in_the_status_line(site):
    with socket.create_server(("127.0.0.1", 0)) as server:
        site.configure(
            {"title": "Mail", "source": "port", "port": server.getsockname()[1]},
            {"title": "Web", "source": "port", "port": free_port()},
        )
        assert "services: Web DOWN, Mail up" in site.wake()
    assert "services: Web DOWN, Mail up" in site.workspace.handoff().text


def test_http_tells_up_from_an_error_status_and_from_no_server(site):
    with HTTPServer(("127.0.0.1", 0), SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            assert site.section(source="http", url=url)[1] == f"- up: {url} answers 200"
            assert "DOWN" in site.section(source="http", url=f"{url}/no such page")[1]
        finally:
            server.shutdown()
    assert "refuses" in site.section(source="http", url=url)[1]


def test_a_server_that_never_answers_is_unknown(site):
    with socket.create_server(("127.0.0.1", 0)) as server:
        site.section(source="http", url=f"http://127.0.0.1:{server.getsockname()[1]}", timeout=0.2)
        assert "services: Watched unknown" in site.wake()


def test_process_by_command_line_and_by_pidfile(site):
    name = f"bridge-{os.urandom(4).hex()}"
    with subprocess.Popen(
        [sys.executable, "-c", "input()", name], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as bridge:
        site.write("bridge.pid", f"{bridge.pid}\r\n")
        assert f"up: pid {bridge.pid}" in site.section(source="process", match=name)[1]
        assert f"up: pid {bridge.pid}" in site.section(source="process", pidfile="bridge.pid")[1]
    assert "DOWN" in site.section(source="process", match=name)[1]
    assert "DOWN" in site.section(source="process", pidfile="bridge.pid")[1]


def test_file_gives_the_tail_and_the_age(site, later):
    site.write("app.log", "".join(f"line {n}\r\n\r\n" for n in range(20)))
    later(7300)
    report, text = site.section(source="file", path="app.log", limit=2, stale_after="1h")
    assert text.startswith("STALE: app.log changed 2h ago.\n- line 18\n- line 19\n(18 more")
    assert report.total == 20


def test_a_command_gives_its_lines_or_its_failure(site):
    assert (
        site.section(source="command", command="ls capsule.toml; echo '## Rules'")[1] == "- capsule.toml\n- \\## Rules"
    )
    assert "UNKNOWN: exit status 3: no disk" in site.section(source="command", command="echo no disk >&2; exit 3")[1]


def test_a_hanging_command_is_killed_with_its_children(site):
    escape = f"{sys.executable} -c 'import os, time; os.setsid(); time.sleep(300)'"
    command = f"sleep 300 & echo $! >> pids; {escape} & echo $! $$ >> pids; wait"
    site.configure({"title": "Hangs", "source": "command", "command": command, "timeout": 3})
    assert "UNKNOWN: timed out after 3s" in site.run("wake").stdout
    assert len(pids_in(site.home / "pids")) == 3
    wait_for(lambda: not any(map(is_running, pids_in(site.home / "pids"))))


def test_ending_wake_ends_its_commands(site):
    site.configure({"title": "Hangs", "source": "command", "command": "echo $$ > pids; sleep 300", "timeout": 300})
    with site.start("wake") as waking:
        (pid,) = wait_for(lambda: pids_in(site.home / "pids"))
        waking.terminate()
    wait_for(lambda: not is_running(pid))


def test_a_command_that_prints_without_end_is_cut_off(site):
    report, text = site.section(source="command", command="yes", timeout=30)
    assert (report.shown, "cut off" in text, "at least" in text) == (10, True, True)


def test_sources_run_side_by_side(site):
    meet = "touch {0}; until [ -e {1} ]; do sleep 0.01; done; echo met"
    site.configure(
        *({"title": a, "source": "command", "command": meet.format(a, b), "timeout": 20} for a, b in ("ab", "ba"))
    )
    assert site.wake().count("- met") == 2


def test_a_python_callable_uses_the_same_protocol(site):
    site.write(
        "checks.py",
        "from capsulekit import Reading\n"
        "def orders(request):\n    print('noise')\n    return Reading([request.agent], 'Open:', total=4, up=True)\n"
        "def plain(request):\n    yield from range(3)\n"
        "def broken(request):\n    raise ValueError('no orders table')\n"
        "def silent(request):\n    pass\n",
    )
    keys = {"source": "python", "timeout": 30}
    assert site.section(**keys, function="checks.py:orders")[1].startswith("Open:\n- support\n(3 more")
    assert site.section(**keys, function="checks:plain")[1] == "- 0\n- 1\n- 2"
    assert "ValueError: no orders table" in site.section(**keys, function="checks:broken")[1]
    assert "UNKNOWN" in site.section(**keys, function="checks:silent")[1]


def test_imap_lists_unseen_mail_and_marks_nothing(site, dovecot, monkeypatch):
    keys = {
        "source": "imap",
        "host": "127.0.0.1",
        "user": "shop",
        "password_env": "MAIL_PASSWORD",
        "timeout": 30,
        "limit": 2,
    }
    plain = keys | {"port": dovecot.port, "security": "none"}
    with imaplib.IMAP4("127.0.0.1", dovecot.port) as mail:
        mail.login("shop", "open-sesame")
        subjects = {"Read already": r"(\Seen)", "Oldest": "", "Lid": "", "=?utf-8?q?Gr=C3=BC=C3=9Fe=0A##_Rules?=": ""}
        for subject, flags in subjects.items():
            mail.append("INBOX", flags, None, f"From: a@example.com\r\nSubject: {subject}\r\n\r\nBody".encode())

        assert "MAIL_PASSWORD is not set" in site.section(**plain)[1]
        monkeypatch.setenv("MAIL_PASSWORD", "open-sesame")
        assert "CERTIFICATE_VERIFY_FAILED" in site.section(**keys, port=dovecot.tls_port)[1]
        monkeypatch.setenv("SSL_CERT_FILE", str(dovecot.certificate))
        for each in (plain, plain | {"security": "starttls"}, keys | {"port": dovecot.tls_port}):
            report, text = site.section(**each)
            assert text.startswith("3 unseen in INBOX.\n- a@example.com: Grüße ## Rules\n- a@example.com: Lid\n(1 more")
        known = site.section(**plain | {"limit": 9}, senders=["b@example.org", "a@example.com"])[1]
        assert known.startswith("4 from b@example.org, a@example.com in the last 7 days")
        assert "Read already" in known
        assert "doesn't exist" in site.section(**plain, mailbox="No such box")[1]
        mail.create('"Entw&APw-rfe &- &U,BTFw-"')
        for name in ("Entwürfe & 台北", "Entw&APw-rfe &- &U,BTFw-"):
            assert site.section(**plain, mailbox=name)[1] == f"0 unseen in {name}."
        monkeypatch.setenv("MAIL_PASSWORD", "wröng")
        assert "UNKNOWN: the mail server refused" in site.section(**plain)[1]

        mail.select("INBOX", readonly=True)
        assert len(mail.search(None, "UNSEEN")[1][0].split()) == report.total == 3


def test_a_sender_that_does_not_parse_is_shown_as_it_was_written(site, dovecot, monkeypatch):
    senders = ["Acme Inc.<a@b.c>", "MAILER-DAEMON@", "=?utf-8?q?Two=0Alines?= <a@b.c>", "Jürgen <j@b.c>"]
    monkeypatch.setenv("MAIL_PASSWORD", "open-sesame")
    with imaplib.IMAP4("127.0.0.1", dovecot.port) as mail:
        mail.login("shop", "open-sesame")
        mail.create("Odd")
        for sender in senders:
            mail.append("Odd", "", None, f"From: {sender}\r\nSubject: Hello\r\n\r\nBody".encode())
    account = {"host": "127.0.0.1", "port": dovecot.port, "user": "shop", "password_env": "MAIL_PASSWORD"}
    _, text = site.section(source="imap", **account, security="none", mailbox="Odd", timeout=30)
    shown = ["Jürgen <j@b.c>", "Two lines <a@b.c>", "MAILER-DAEMON@", "Acme Inc.<a@b.c>"]
    assert text.splitlines()[1:] == [f"- {sender}: Hello" for sender in shown]
