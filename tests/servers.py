"""Real servers on loopback."""

import grp
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from helpers import require, wait_for
from postgres_server import ACCOUNT, AS_ACCOUNT, PostgresServer, find_postgres, free_port, server_folder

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


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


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
    with PostgresServer(require(find_postgres(), "PostgreSQL with pgvector")) as server:
        yield server.url


@pytest.fixture
def own_postgres():
    """One that the test may stop."""
    with PostgresServer(require(find_postgres(), "PostgreSQL with pgvector")) as server:
        yield server


@pytest.fixture
def pgbouncer(postgres):
    """Starts one in the given mode, with a single session for all its clients. Returns its URL."""
    program = require(shutil.which("pgbouncer", path="/usr/sbin"), "pgbouncer")
    with ExitStack() as stack:

        def start(mode):
            folder, port = stack.enter_context(server_folder()), free_port()
            (folder / "users").write_text('"capsule" ""\n')
            (folder / "conf").write_text(
                f"[databases]\npostgres = host=127.0.0.1 port={urlsplit(postgres).port}\n[pgbouncer]\n"
                f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\n"
                f"auth_file = {folder}/users\npool_mode = {mode}\ndefault_pool_size = {9 if mode == 'session' else 1}\n"
            )
            server = stack.enter_context(subprocess.Popen([program, "-q", folder / "conf"], **AS_ACCOUNT))
            stack.callback(server.terminate)
            wait_for(lambda: listens(port))
            return f"postgresql://capsule@127.0.0.1:{port}/postgres"

        yield start
