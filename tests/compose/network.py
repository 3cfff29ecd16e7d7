"""Stands in for a Docker network: a loopback address for each container, and DNS for names."""

import itertools
import random
import socket
import socketserver
import struct
import sys
import threading
from collections import defaultdict
from pathlib import Path


def has_connection(address, port):
    """Whether the server at this address has a connection open."""
    number = int.from_bytes(socket.inet_aton(address), sys.byteorder)
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any((row[1], row[3]) == (f"{number:08X}:{port:04X}", "01") for row in rows)


class Network:
    def __init__(self):
        # Containers keep their ports, so tests that run side by side need addresses of their own.
        prefix = f"127.{random.SystemRandom().randrange(1, 255)}"
        self._dns = socketserver.UDPServer(("127.0.0.1", 0), self._answer)
        port = self._dns.server_address[1]
        self.resolver = f"127.0.0.1:{port}"
        self._addresses = (f"{prefix}.{port % 256}.{n}" for n in itertools.count(2))
        self.names = defaultdict(list)
        threading.Thread(target=self._dns.serve_forever, args=[0.02], daemon=True).start()

    def join(self, name):
        """A new address, even for a container that had one before."""
        self.names[name].append(address := next(self._addresses))
        return address

    def leave(self, name, address):
        self.names[name].remove(address)

    def close(self):
        self._dns.shutdown()
        self._dns.server_close()

    def _answer(self, request, client, _server):
        """To a query for the A records of a name without dots (RFC 1035, section 4.1)."""
        query, connection = request
        question = query[12 : query.index(0, 12) + 5]
        addresses = list(self.names[question[1 : 1 + question[0]].decode()])
        flags = 0x8180 if addresses else 0x8183  # The second means "no such name".
        header = query[:2] + struct.pack("!5H", flags, 1, len(addresses), 0, 0)
        # Docker, too, says that its answers hold for ten minutes.
        record = struct.pack("!3HIH", 0xC00C, 1, 1, 600, 4)
        records = b"".join(record + socket.inet_aton(each) for each in addresses)
        connection.sendto(header + question + records, client)
