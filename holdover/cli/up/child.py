"""Makes a process that `holdover up` has started stop gracefully if `up` is killed."""

from multiprocessing.connection import Connection

from holdover.workers.processes.lifeline import stop_with_supervisor


def stop_with_up(descriptor: int) -> None:
    """`up` holds the other end of the pipe that `descriptor` reads."""
    connection = Connection(descriptor, writable=False)
    # This process and its MCP servers write their output to a pipe that `up` reads. Without a
    # second reader, a tool call in flight would fail at its next print once `up` is dead.
    try:
        output = open("/proc/self/fd/1", "rb", buffering=0)  # noqa: SIM115
    except OSError:  # Only Linux can open the other end of a pipe.
        stop_with_supervisor(connection)
        return

    def discard_output() -> None:
        while output.read(2**16):
            pass

    stop_with_supervisor(connection, on_death=discard_output)
