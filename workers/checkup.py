"""Does what a worker does before its first job, and reports on each part."""

import asyncio
import contextlib
import logging
import os
import sys
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Self, TypeVar

from mcp.client.oauth import InMemoryOAuthStore, OAuthError

from holdover.broker.addresses import broker_address
from holdover.broker.publisher import Publisher
from holdover.config import Config
from holdover.config.imports import import_named
from holdover.config.langgraph.dependencies import missing_dependencies
from holdover.config.local_tools import EVERY_TOOL
from holdover.credentials.keyring import Keyring
from holdover.credentials.oauth import OAuth, explain
from holdover.errors import ConfigError, Unavailable, suggest
from holdover.ledger import queues
from holdover.ledger.connection import schema
from holdover.ledger.fleet import workers
from holdover.tasks.agents.building import Agents, load_source, per_user_servers
from holdover.tasks.agents.guest import prepare_process
from holdover.tasks.calls.target import Target
from holdover.tasks.concurrency.loops import start_loop, stop_loop
from holdover.tasks.endings.failures import THEN_RETRY, halt_for
from holdover.tasks.mcp.servers import Servers
from holdover.tasks.models.providers import BY_PACKAGE
from holdover.tasks.models.tool_limits import refused
from holdover.tasks.tools.catalog import Catalog
from holdover.tasks.tools.model_schemas import Unmendable, for_models
from holdover.tasks.tools.targets import targets_of
from holdover.workers.notifications.address_book import AddressBook

T = TypeVar("T")

_NOT_LISTED = "It lists its tools only for a user, so they are not checked here."


@dataclass(frozen=True)
class Finding:
    subject: str
    ok: bool
    message: str


@dataclass(frozen=True)
class ToolFinding:
    name: str
    approval: bool
    after_unknown: Literal["repeat", "reconciler", "person"]
    explanation: str
    # A local tool has its agent, and the lines of config that would mark it as safe to repeat.
    agent: str | None = None
    mark_safe: str = ""


@dataclass(frozen=True)
class Checkup:
    ok: bool
    findings: list[Finding]
    tools: list[ToolFinding]


def check_up(config: Config) -> Checkup:
    with _Checks(config) as checks:
        findings = [_finding(config, *part) for part in _parts(config, checks).items()]
    return Checkup(all(each.ok for each in findings), findings, checks.tools)


def local_tools(config: Config) -> tuple[dict[str, list[ToolFinding] | None], list[Finding]]:
    """Lists each agent's local tools, without opening the ledger.

    An agent whose graph was not built has None, and a finding that says why.
    """
    with _Checks(config) as checks:
        findings = {
            name: _finding(config, name, partial(checks.agent, name)) for name in config.agents
        }
    tools = {
        name: [tool for tool in checks.tools if tool.agent == name]
        if name in checks.built
        else None
        for name in config.agents
    }
    return tools, [finding for name, finding in findings.items() if name not in checks.built]


def _parts(config: Config, checks: "_Checks") -> dict[str, Callable[[], str]]:
    return {
        "config": checks.config,
        **({"project": checks.project} if config.langgraph else {}),
        "database": checks.database,
        "broker": checks.broker,
        **{f"server {name}": partial(checks.server, name) for name in config.servers},
        **{f"agent {name}": partial(checks.agent, name) for name in config.agents},
        **{
            f"notifications {name}": partial(checks.notifications, name)
            for name in config.notifications
        },
    }


def _finding(config: Config, subject: str, part: Callable[[], str]) -> Finding:
    try:
        return Finding(subject, True, config.environment.for_record(part()))
    except Exception as error:
        message = getattr(halt_for(error, "It"), "message", "").replace(THEN_RETRY, "").strip()
        return Finding(subject, False, config.environment.for_record(message))


class _Checks:
    def __init__(self, config: Config) -> None:
        self.tools: list[ToolFinding] = []
        self.built: set[str] = set()
        self._config = config
        self._loop = start_loop("holdover-check")
        self._servers = Servers(config)

    def __enter__(self) -> Self:
        logging.disable()  # Every fault is reported once, as a finding.
        return self

    def __exit__(self, *_: object) -> None:
        self._servers.close()
        stop_loop(self._loop)
        logging.disable(logging.NOTSET)

    def config(self) -> str:
        self._config.require_top_level()
        if self._config.authorize:
            import_named(self._config, self._config.authorize)
        return str(self._config.path)

    def project(self) -> str:
        project = self._config.langgraph
        assert project is not None
        notes = [f"{project.path}. Graphs: {len(project.graphs)}."]
        if project.env_file and not project.env_file.exists():
            notes.append(f"There is no {project.env}, so it sets no variable.")
        variables = self._config.development_variables
        if twice := [name for name, value in variables.items() if os.getenv(name, value) != value]:
            notes.append(
                f"This shell has other values for {', '.join(twice)}. "
                "`up` and `drill` take the project's, and other commands the shell's."
            )
        if missing := missing_dependencies(project):
            raise ConfigError(missing)
        prepare_process(self._config)
        for reference in project.server_references:
            import_named(self._config, reference)
        return " ".join(notes)

    def database(self) -> str:
        with schema.open_current(self._config) as database:
            alive = sum(each.status == "alive" for each in database.write(workers.everyone))
        return f"{database.address} is up to date. Workers alive: {alive}."

    def broker(self) -> str:
        with contextlib.closing(Publisher(self._config)) as publisher:
            if (length := publisher.length(queues.RUN)) is None:
                advice = "Check that it is up, and that `broker` in the config is right."
                if "CERTIFICATE_VERIFY_FAILED" in str(publisher.fault):
                    advice = "Check its host name, and `ca_certs` in [celery.broker_use_ssl]."
                raise Unavailable(f"It cannot be reached: {publisher.fault}. {advice}")
        return f"{broker_address(self._config).kind}. New jobs waiting: {length}."

    def server(self, name: str) -> str:
        settings = self._config.server(name)
        if settings.token_provider:
            import_named(self._config, settings.token_provider)
            return f"{settings.token_provider} gives each user's token. {_NOT_LISTED}"
        if settings.oauth:
            return self._run(self._oauth(name))

        async def look() -> str:
            with self._servers.use(name, None) as server:
                targets = targets_of(name, settings, await server.tools())
            self.tools += map(_tool_finding, targets)
            protocol = "modern" if server.is_modern else "legacy"
            unreadable = {tool: why.rstrip(".") for tool, why in server.left_out.items()}
            left_out = _listed("Left out", unreadable) + _unmendable(targets)
            return f"It speaks the {protocol} protocol. Tools: {len(targets)}.{left_out}"

        return self._run(look())

    async def _oauth(self, name: str) -> str:
        Keyring(self._config)
        oauth = OAuth(self._config, InMemoryOAuthStore())
        try:
            issuer = (await oauth.of(name, "check").discover()).authorization_server.issuer
        except OAuthError as error:
            raise Unavailable(f"Cannot find its authorization server: {explain(error)}") from None
        redirect_uri = oauth.redirect_uri(issuer)
        return f"Users give consent at {issuer}. The redirect URI is {redirect_uri}. {_NOT_LISTED}"

    def agent(self, name: str) -> str:
        agents = Agents(self._config, self._servers, {name: load_source(self._config, name)})
        if per_user := per_user_servers(self._config, name):
            return f"It loads. Its graph is built for each user, with tools of {per_user[0]}."
        with agents.use(name, None) as builder:
            agent = self._run(builder.current())
        if agent is None:
            return "It loads. Its factory needs a job's context or user, so no graph was built."
        tools = agent.tools
        named = self._config.agents[name].local_tools.keys() - {EVERY_TOOL}
        known = tools.names() - tools.of_servers.keys()
        for tool in sorted(named - known):  # A typo must not switch an approval off.
            raise ConfigError(
                f"The config has [agents.{name}.local_tools.{tool}], but neither the agent nor its "
                f"modules have a tool {tool!r}. {suggest(tool, known)}"
            )
        local = [*tools.local, *filter(None, map(tools.find, sorted(named)))]
        findings = list(dict.fromkeys(_tool_finding(target, name) for target in local))
        self.tools += findings
        self.built.add(name)
        return (
            f"Its graph builds. Tools from servers: {len(tools.of_servers)}. "
            f"Local tools: {len(findings)}.{_listed('Left out', agent.left_out)}"
            f"{_at_risk(tools) if self._config.agents[name].factory else ''}"
        )

    def notifications(self, name: str) -> str:
        services = ", ".join(AddressBook(self._config, name).services)
        found = f"Apprise accepts its URLs, for: {services}." if services else "Its function loads."
        return f"{found} Links begin with {self._config.public_address}. Nothing was sent."

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


def _unmendable(targets: list[Target]) -> str:
    reasons = {}
    for target in targets:
        try:
            for_models(target.schema)
        except Unmendable as error:
            reasons[target.name] = str(error)
    return _listed("Left out", reasons)


def _at_risk(tools: Catalog) -> str:
    """Names the tools that a factory's model may refuse, judging by the loaded providers."""
    schemas = [(name, for_models(each.schema)) for name, each in tools.of_servers.items()]
    return "".join(
        _listed(f"Left out if a model of {package} is given them all", refused(schemas, limits))
        for package, limits in BY_PACKAGE.items()
        if package in sys.modules
    )


def _listed(heading: str, reasons: dict[str, str]) -> str:
    return "".join(
        f" {heading}: {', '.join(name for name in reasons if reasons[name] == why)} ({why})."
        for why in dict.fromkeys(reasons.values())
    )


def _tool_finding(target: Target, agent: str | None = None) -> ToolFinding:
    policy, safety = target.policy, target.safety
    finding = partial(ToolFinding, target.name, policy.needs_approval, agent=agent)
    who = ", ".join([*policy.approvers, "an operator"])
    asked = f"a person decides: {who}"
    if reconciler := target.reconciler:
        asked = f"{getattr(reconciler, '__name__', reconciler)} decides, or else {asked}"
    if target.server is None and safety.repeatable:
        return finding(
            "repeat", f"run again: it is {'read-only' if safety.read_only else 'repeatable'}"
        )
    if safety.read_only:
        return finding("repeat", "sent again: its server calls it read-only")
    if target.harmless_by_hints:
        why = "its server calls it idempotent"
    elif safety.repeatable:
        why = "repeatable = true"
    elif key := safety.idempotency_argument:
        why = f"the same {key}, for up to a day"
    else:
        return finding("reconciler" if reconciler else "person", asked, mark_safe=target.mark_safe)
    return finding("repeat", f"sent again: {why}. If its server cannot tell, {asked}")
