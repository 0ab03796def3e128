"""A customer is answered, the context resets, and the next instance answers again: without the ledger, then with it.

Needs aiosmtpd, which plays the customer's mail server on loopback.
"""

import smtplib
import socket
import tempfile
from email.message import EmailMessage, Message
from functools import partial

from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Message as Handler

import capsulekit

# Two instances never word a reply alike, so comparing texts would not catch the repeat.
REPLIES = ("Your refund is on its way.", "Good news: we have refunded your order.")


class Inbox(Handler):
    def __init__(self) -> None:
        super().__init__()
        self.mails: list[Message] = []

    def handle_message(self, message: Message) -> None:
        self.mails.append(message)


def send(port: int, text: str) -> str:
    mail = EmailMessage()
    mail["From"], mail["To"], mail["Subject"] = "shop@example.com", "customer@example.com", "Re: ticket 4471"
    mail.set_content(text)
    with smtplib.SMTP("127.0.0.1", port, local_hostname="localhost") as server:
        server.send_message(mail)
    return f"sent: {text}"


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    inbox = Inbox()
    server = Controller(inbox, hostname="127.0.0.1", port=port, server_hostname="localhost")
    server.start()
    try:
        for reply in REPLIES:
            send(port, reply)
        print(f"Without the ledger, mails received: {len(inbox.mails)}")

        inbox.mails.clear()
        with tempfile.TemporaryDirectory() as home:
            for reply in REPLIES:
                with capsulekit.init(home) as instance:
                    print(instance.once("reply:4471", partial(send, port, reply)))
        print(f"With the ledger, mails received: {len(inbox.mails)}")
    finally:
        server.stop()


if __name__ == "__main__":
    main()
