"""Real servers on loopback."""

import grp
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import require, wait_for

# Neither server agrees to work as root.
ACCOUNT = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
AS_ACCOUNT = {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []} if os.getuid() == 0 else {}

DOVECOT = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
ssl = yes
ssl_cert = <{folder}/cert.pem
ssl_key = <{folder}/key.pem
disable_plaintext_auth = no
auth_failure_delay = 0
first_valid_uid = 1
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
mail_location = maildir:{folder}/mail
passdb {{
  driver = static
  args = password=open-sesame
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server_folder():
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
        yield Path(folder)


@pytest.fixture(scope="session")
def dovecot():
    program = require(
        Path("/usr/lib/dovecot/imap").exists() and shutil.which("dovecot", path="/usr/sbin"), "dovecot-imapd"
    )
    port, tls_port = free_port(), free_port()
    with server_folder() as folder:
        certify = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test -addext"
        subprocess.run(
            [*certify.split(), "subjectAltName=IP:127.0.0.1"], cwd=folder, check=True, capture_output=True, **AS_ACCOUNT
        )
        names = {"user": ACCOUNT.pw_name, "group": grp.getgrgid(ACCOUNT.pw_gid).gr_name}
        (folder / "conf").write_text(DOVECOT.format(folder=folder, port=port, tls_port=tls_port, **names))
        with subprocess.Popen([program, "-F", "-c", folder / "conf"], **AS_ACCOUNT) as server:
            try:
                wait_for(lambda: listens(port))
                yield SimpleNamespace(port=port, tls_port=tls_port, certificate=folder / "cert.pem")
            finally:
                server.terminate()


@pytest.fixture(scope="session")
def postgres():
    initdb = require(
        shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None), "PostgreSQL"
    )
    port = free_port()
    with server_folder() as folder:

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", folder / "data", *arguments]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL, **AS_ACCOUNT)

        run("initdb", "--username=capsule", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "-o", f"-p {port} -h 127.0.0.1 -k {folder}", "-l", folder / "log", "--wait", "start")
        try:
            yield f"postgresql://capsule@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "--mode=immediate", "stop")
