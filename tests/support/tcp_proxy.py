"""A loopback proxy whose connections can go silent and stay open."""

import contextlib
import socket
import threading


class TcpProxy:
    def __init__(self, upstream_port):
        self._upstream_port = upstream_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = []
        self._silent = set()
        self._trigger = None
        threading.Thread(target=self._accept, daemon=True).start()

    def silence_open_connections(self):
        self._silent |= set(self._sockets)

    def silence_at(self, trigger):
        """From now on, a connection goes silent when these bytes are sent on it."""
        self._trigger = trigger

    @property
    def has_gone_silent(self):
        return bool(self._silent)

    def close(self):
        for each in [self._listener, *self._sockets]:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._upstream_port))
                self._sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                if self._trigger and self._trigger in data:
                    self._silent |= {source, sink}
                if source not in self._silent:
                    sink.sendall(data)
            if source not in self._silent:
                sink.shutdown(socket.SHUT_RDWR)
