"""The replicas of one server, behind one address."""

from collections.abc import Callable
from typing import Any

from benchmarks.forks import Fork
from benchmarks.proxy import Proxy
from benchmarks.stack import Stack
from tests.support.processes import accepts, free_port, until


class Replicas:
    def __init__(
        self,
        stack: Stack,
        name: str,
        function: str,
        *args: Any,
        count: int = 2,
        on_death: Callable[[int], None] = lambda pid: None,
    ) -> None:
        """`function` serves, and takes a port before `args`. `on_death` gets a process ID."""
        self._start = lambda port: stack.fork(f"{name}-{port}", function, port, *args)
        self._on_death = on_death
        self._processes: dict[int, Fork] = {}
        for _ in range(count):
            port = free_port()
            self._processes[port] = self._start(port)
            until(lambda port=port: accepts(port), f"a replica of {name}")
        self.ports = list(self._processes)
        self.proxy = Proxy(stack, name, self.ports)
        self.address = f"http://127.0.0.1:{self.proxy.port}"
        self.url = f"{self.address}/mcp"

    def kill(self, port: int) -> None:
        self._processes[port].kill()

    def tend(self) -> None:
        for port, process in self._processes.items():
            if process.exit_code is not None:
                self._on_death(process.pid)
                self._processes[port] = self._start(port)
