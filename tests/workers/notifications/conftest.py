import email
import email.policy
import threading

import pytest
from aiosmtpd.controller import Controller

from tests.support.http_stub import HttpStub
from tests.support.processes import free_port


class MailServer:
    def __init__(self):
        self.mails, self.refused, self.port = [], set(), free_port()
        self.url = f"mailto://127.0.0.1:{self.port}?from=jobs@shop.example"

    async def handle_DATA(self, server, session, envelope):
        if self.refused & set(envelope.rcpt_tos):
            return "451 Try later"
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.mails.append((envelope.rcpt_tos, mail))
        return "250 OK"

    def recipients(self):
        return sorted(address for addresses, _ in self.mails for address in addresses)


@pytest.fixture
def smtp():
    server = MailServer()
    controller = Controller(server, hostname="127.0.0.1", port=server.port)
    controller.start()
    yield server
    controller.stop()


@pytest.fixture
def chat():
    """It hangs on a path with "slow" in it, and refuses one with "down"."""

    def respond(request):
        if "slow" in request.path:
            released.wait()
        return (503 if "down" in request.path else 200), {}, {}

    released, stub = threading.Event(), HttpStub(respond)
    stub.host = f"127.0.0.1:{stub.port}"
    stub.paths = lambda: sorted(each.path for each in stub.requests)
    yield stub
    released.set()
    stub.stop()
