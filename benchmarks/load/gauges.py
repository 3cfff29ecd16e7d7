"""What a process uses, as Linux counts it."""

import contextlib
import os
import re
import time
from pathlib import Path
from typing import Literal


def cpu_seconds(pid: int) -> float:
    """CPU time, including children, living and dead: PostgreSQL has one for each connection."""
    # What clock_getcpuclockid gives. Ticks would be too coarse for a broker's share.
    total = time.clock_gettime(~pid << 3 | 2)
    total += sum(map(int, _stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")
    for other in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if int(_stat(int(other))[1]) == pid:
                total += cpu_seconds(int(other))
    return total


def megabytes(pid: int, measure: Literal["Pss", "Rss"]) -> float:
    sums = Path(f"/proc/{pid}/smaps_rollup").read_text()
    (kibibytes,) = re.findall(rf"\n{measure}: +(\d+)", sums)
    return int(kibibytes) * 1024 / 1e6


def connections_to_port(pid: int, port: int) -> int:
    rows = [line.split() for line in Path(f"/proc/{pid}/net/tcp").read_text().splitlines()]
    sockets = {f"socket:[{row[9]}]" for row in rows if row[2].endswith(f":{port:04X}")}
    return sum(each in sockets for each in open_files(pid))


def connections_to_file(pid: int, path: Path) -> int:
    return open_files(pid).count(str(path.resolve()))


def open_files(pid: int) -> list[str]:
    found = []
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(os.readlink(descriptor))
    return found


def _stat(pid: int) -> list[str]:
    """The fields from the process's state on, as the name before that may hold spaces."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
