"""Times `holdover submit --file` on both stacks: python -m benchmarks.job_file [--rows N]"""

import argparse
import csv
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.stack import Stack


def write_jobs(file: Path, rows: int, threads: int) -> None:
    with file.open("w", newline="") as opened:
        writer = csv.writer(opened)
        writer.writerow(["operation_id", "agent", "prompt", "user", "thread"])
        for n in range(rows):
            prompt = f"Read ticket {n}, look up the customer's last orders, and draft a reply."
            thread = f"thread-{n % threads}" if threads else ""
            writer.writerow([f"ticket-{n}", "clerk", prompt, "ann", thread])


def measure(stack: Stack, file: Path) -> str:
    """Times the whole command, including its start-up."""
    command = [sys.executable, "-m", "holdover", "submit", "--config", str(stack.config)]
    began = time.monotonic()
    with (stack.folder / "submit.log").open("a") as log:
        process = subprocess.Popen([*command, "--file", str(file)], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError("The submit failed.")
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return f"{time.monotonic() - began:5.1f} s {megabytes:4.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--threads", type=int, default=0, help="Spread the jobs over this many.")
    options = parser.parse_args()
    for name in ("SQLite", "PostgreSQL"):
        with Stack() as stack:
            settings: dict[str, Any] = {"agents": {"clerk": {"model": "openai:unused"}}}
            if name == "PostgreSQL":
                postgres, redis = stack.start_services()
                settings |= {"database": postgres.new_database(), "broker": redis.url}
            client = stack.configure(settings)
            write_jobs(file := stack.folder / "jobs.csv", options.rows, options.threads)
            first, again = measure(stack, file), measure(stack, file)
            client.status(f"ticket-{options.rows - 1}")  # Raises if the last row is missing.
            print(f"{name:10}  first {first}   again {again}   load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
