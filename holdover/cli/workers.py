"""The commands that run a worker, and list them."""

from typing import Annotated

import typer

from holdover.cli.monitoring import MonitoringAddressOption, MonitoringPortOption, with_monitoring
from holdover.config import load_config
from holdover.input_checks import check_given
from holdover.producers.client import Client
from holdover.producers.terminal.hints import command_line
from holdover.producers.terminal.options import ConfigOption, JsonOption
from holdover.producers.terminal.output import Part, print_json, print_table, say, styled_status
from holdover.producers.terminal.text import local_time


def worker(
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="Its name in logs and in Flower.")
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option("--concurrency", metavar="N", min=1, help="How many jobs it runs at a time."),
    ] = None,
    agents: Annotated[
        list[str] | None,
        typer.Option("--agents", metavar="A,B", help="Run only these agents' jobs."),
    ] = None,
    monitoring_port: MonitoringPortOption = None,
    monitoring_address: MonitoringAddressOption = None,
    config: ConfigOption = None,
) -> None:
    """Run a worker. On SIGTERM or Ctrl-C it hands its jobs back."""
    settings = with_monitoring(load_config(config), monitoring_port, monitoring_address)
    check_given({"worker's name": name})
    chosen = [agent.strip() for listed in agents or () for agent in listed.split(",")]
    for agent in chosen:
        settings.check_agent(agent)

    from holdover.workers.launch import run_worker

    run_worker(settings, name=name, concurrency=concurrency, agents=chosen)


def workers(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """List the living workers, and those that ended within the last day."""
    with Client(config) as client:
        found = list(client.workers())
    if as_json:
        print_json(found)
    elif not found:
        say(f"No worker is running. Start one with: {command_line(client.config, 'worker')}")
    else:
        rows: list[list[Part]] = [
            [
                each.name,
                styled_status(each.status),
                f"{each.running}/{each.concurrency}",
                each.host,
                str(each.pid),
                local_time(each.seen_at),
                ", ".join(each.agents),
            ]
            for each in found
        ]
        print_table(["NAME", "STATUS", "JOBS", "HOST", "PID", "LAST SEEN", "AGENTS"], rows)
