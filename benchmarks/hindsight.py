"""Times transcripts, forks and selections: python -m benchmarks.hindsight [DATABASE_URL]

The database must be empty. Without one, it uses SQLite. The figures are this process's CPU.
"""

import secrets
import sys
import tempfile
import time
from pathlib import Path

from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

from holdover import Client
from holdover.config import parse_config
from holdover.ledger.connection import schema
from holdover.ledger.connection.database import Database
from holdover.workers.host import Host

CALLS, TURNS, JOBS = (30, 300), (30, 300), (2000, 20_000)


@tool
def pay(number: int) -> str:
    """Pay."""
    return secrets.token_hex(500)


def model(state):
    """Makes as many calls as the prompt says."""
    messages = state["messages"]
    start = max(at for at, message in enumerate(messages) if message.type == "human")
    made = (len(messages) - start) // 2
    call = {"name": "pay", "args": {"number": made}, "id": secrets.token_hex(8)}
    wants_more = made < int(messages[start].text)
    return {"messages": [AIMessage("Done", tool_calls=[call] if wants_more else [])]}


graph = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([pay]))
graph.add_edge(START, "model").add_edge("tools", "model")
graph.add_conditional_edges("model", lambda s: "tools" if s["messages"][-1].tool_calls else END)


def timed(name, work, *args, **options):
    began = time.process_time()
    value = work(*args, **options)
    print(f"{name}: {(time.process_time() - began) * 1000:,.0f} ms", flush=True)
    return value


def measure(client, host):
    def run(operation):
        assert host.begin(operation.operation_id, "task").result() == "completed"
        return operation.operation_id

    for count in CALLS:
        job = timed(f"{count} calls, the job", run, client.submit("payer", str(count)))
        timed(f"{count} calls, its transcript", client.transcript, job)
        timed(f"{count} calls, its fork", lambda job: run(client.fork(job)), job)
    for count in TURNS:
        for number in range(1, count + 1):
            turn = client.submit("payer", "1", thread=str(count))
            job = run(turn) if number < count else timed(f"{count} turns, the last", run, turn)
        timed(f"{count} turns, its transcript", client.transcript, job)
        timed(f"{count} turns, its fork", lambda job: run(client.fork(job)), job)
        timed(f"{count} turns, the thread's transcript", client.transcript, thread=str(count))
    for count in JOBS:
        labels = {"batch": str(count)}
        job = {"agent": "payer", "prompt": "0", "labels": labels}
        jobs = [job | {"operation_id": f"{count}-{n}"} for n in range(count)]
        timed(f"{count} jobs, submit", client.submit_many, jobs)
        timed(f"{count} jobs, a page of the list", client.list, labels=labels)
        timed(f"{count} jobs, export", list, client.export(labels=labels))
        timed(f"{count} jobs, cancel", client.cancel_many, labels=labels)


def main():
    agents = {"payer": {"factory": f"{__name__}:graph"}}
    settings = {"agents": agents} | ({"database": sys.argv[1]} if sys.argv[1:] else {})
    with tempfile.TemporaryDirectory() as folder:
        config = parse_config(settings, Path(folder, "holdover.toml"))
        schema.migrate(database := Database(config))
        database.close()
        host = Host(config, "benchmark", 1)
        host.start()
        with Client(config) as client:
            measure(client, host)
        host.close()


if __name__ == "__main__":
    main()
