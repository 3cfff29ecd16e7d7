"""Submits to DBOS for the benchmark, whose own environment does not have it.

python -m benchmarks.peers.programs.dbos_client PORT
Each line sent to PORT has the prompts for one transaction, with tabs between them.
"""

import os
import socketserver
import sys

import sqlalchemy
from dbos import DBOSClient

_JOB = {"queue_name": "jobs", "workflow_name": "job"}


def serve(port: int, url: str) -> None:
    client = DBOSClient(system_database_url=url)
    engine = sqlalchemy.create_engine(url)

    class Submitter(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            for line in self.rfile:
                with engine.begin() as connection:
                    for prompt in line.decode().split("\t"):
                        client.enqueue_in_transaction(connection, _JOB, prompt)

    socketserver.TCPServer(("127.0.0.1", port), Submitter).serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]), os.environ["DATABASE_URL"])
