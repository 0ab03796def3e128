"""Builds a support agent's workspace in a temporary folder, plays one instance's work, and wakes the next."""

import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import capsulekit

HERE = Path(__file__).parent


def build_shop(home: Path, mail_port: int) -> None:
    def git(*arguments: str) -> None:
        author = ("-c", "user.name=Example", "-c", "user.email=shop@example.com", "-c", "commit.gpgsign=false")
        subprocess.run(["git", *author, *arguments], cwd=home, check=True, capture_output=True)

    (home / "capsule.toml").write_text((HERE / "capsule.toml").read_text().replace("1144", str(mail_port)))
    (home / ".gitignore").write_text("shop.db\n")
    with closing(sqlite3.connect(home / "shop.db")) as shop:
        shop.executescript((HERE / "shop.sql").read_text())
    shutil.copy(HERE / "shop.py", home)
    capsulekit.init(home)
    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "--message=Describe the support agent")
    shutil.copy(HERE / "refunds.md", home)
    git("add", ".")
    git("commit", "--message=Write down the refund policy")


def work_one_loop(home: Path) -> None:
    with capsulekit.open(home, agent="support") as support, capsulekit.open(home, agent="billing") as billing:
        support.wake()
        support.note("priority", "Clear the refund queue", why="the bank closes at five")
        support.note("decision", "Refund 4471 in full", why="the carrier lost the parcel")
        support.once("reply:4471", lambda: "refund confirmed by mail")
        support.note("doing", "Drafting the reply to 4472")
        support.note("next", "Ask billing about the double charge in 4474")
        billing.note("observation", "The card processor is slow today")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as mail_bridge:
        build_shop(Path(folder), mail_bridge.getsockname()[1])
        work_one_loop(Path(folder))
        subprocess.run([sys.executable, "-m", "capsulekit", "--home", folder, "--agent", "support", "wake"], check=True)


if __name__ == "__main__":
    main()
