"""The database's load from idle workers, simulated: python -m benchmarks.many_workers"""

import argparse
import statistics
import time
from collections import defaultdict

from benchmarks.database_cost import cpu_seconds, reads, server_pids, spread
from benchmarks.fleet import HEARTBEAT_SECONDS, Fleet
from benchmarks.interrupts import run_command
from benchmarks.stack import Stack
from holdover.ledger.connection import schema
from tests.ledger.driver import Driver

SIZES = (5, 25, 50)
_LOOKS_PER_HEARTBEAT = 2 * HEARTBEAT_SECONDS


def measure(ledger: Driver, size: int) -> tuple[float, float, float]:
    """For each worker and second: the server's and the client's CPU in ms, and what was read."""
    with Fleet(ledger, size) as fleet:
        beats = max(SIZES) // _LOOKS_PER_HEARTBEAT
        for _ in range(beats):  # Until roll calls come as often as they do in the long run.
            fleet.live_one_heartbeat()
        pids = server_pids(ledger.database)
        server, client = cpu_seconds(pids), time.process_time()
        for _ in range(beats):
            fleet.live_one_heartbeat()
        client, server = time.process_time() - client, cpu_seconds(pids) - server
        read = reads(ledger.database, fleet.live_one_heartbeat)
    seconds = size * HEARTBEAT_SECONDS
    return 1000 * server / beats / seconds, 1000 * client / beats / seconds, read / seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("For each worker and second, so a load that grows in line stays level.")
    print("Median (range). Reads are rows on PostgreSQL, steps on SQLite.\n")
    print("| database | workers | server CPU, ms | client CPU, ms | reads | CPU against 5 |")
    print("| --- " * 6 + "|")
    for name in ("SQLite", "PostgreSQL"):
        with Stack() as stack:
            url = f"sqlite:///{stack.folder / 'ledger.db'}"
            if name == "PostgreSQL":
                url = stack.start_services()[0].new_database()
            found = defaultdict[int, list[tuple[float, float, float]]](list)
            with Driver(url, stack.folder) as ledger:
                schema.migrate(ledger.database)
                for size in SIZES * options.rounds:
                    found[size].append(measure(ledger, size))
        # SQLite works inside its client.
        load = {size: [server or client for server, client, _ in found[size]] for size in SIZES}
        for size in SIZES:
            server, client, read = zip(*found[size], strict=True)
            ratios = [ours / base for ours, base in zip(load[size], load[SIZES[0]], strict=True)]
            print(
                f"| {name} | {size} | {spread(server) if any(server) else 'none'} "
                f"| {spread(client)} | {statistics.median(read):.0f} | {spread(ratios)} |"
            )
    return 0


if __name__ == "__main__":
    run_command(main)
