"""The commands that run a worker, and list them."""

import contextlib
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

_MOST_PROCESSES = 256


def worker(
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The worker's name in logs and in Flower."),
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(
            "--concurrency",
            metavar="N",
            min=1,
            help="How many jobs to run at a time. Default: 100.",
        ),
    ] = None,
    processes: Annotated[
        int | None,
        typer.Option(
            "--processes",
            metavar="N",
            min=1,
            max=_MOST_PROCESSES,
            help="Run this many workers, each with that concurrency, and restart any that dies.",
        ),
    ] = None,
    agents: Annotated[
        list[str] | None,
        typer.Option("--agents", metavar="A,B", help="Run only these agents' jobs."),
    ] = None,
    monitoring_port: MonitoringPortOption = None,
    monitoring_address: MonitoringAddressOption = None,
    config: ConfigOption = None,
    # The descriptor of the socket that `--processes` gives each of its workers.
    supervisor: Annotated[int | None, typer.Option("--supervisor", hidden=True)] = None,
) -> None:
    """Run a worker. On SIGTERM or Ctrl-C it hands its jobs back."""
    with contextlib.ExitStack() as stack:
        link = None
        if supervisor is not None:
            from holdover.workers.processes.link import LinkToSupervisor

            link = LinkToSupervisor(supervisor)
            stack.enter_context(link.passing_on_refusal())
        settings = with_monitoring(load_config(config), monitoring_port, monitoring_address)
        check_given({"worker's name": name})
        chosen = [agent.strip() for listed in agents or () for agent in listed.split(",")]
        for agent in chosen:
            settings.check_agent(agent)
        if processes:
            from holdover.workers.processes.supervisor import WorkerSupervisor

            # A supervised worker opens no port, but keeps metrics only if there is one.
            options = [f"--monitoring-port={settings.monitoring.port or 0}"]
            options += [f"--agents={agent}" for agent in chosen]
            options += [f"--concurrency={concurrency}"] if concurrency else []
            WorkerSupervisor(settings, name, processes, options).run()
        else:
            from holdover.workers.launch import run_worker

            run_worker(settings, name=name, concurrency=concurrency, agents=chosen, supervisor=link)


def workers(as_json: JsonOption = False, config: ConfigOption = None) -> None:
    """List the live workers, and those that ended within the last day."""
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
