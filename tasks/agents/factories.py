"""What a factory asks for by its parameters: the tools, the job's config, or its runtime."""

import contextlib
import dataclasses
import inspect
import re
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from inspect import Parameter
from typing import Any, Literal

from langgraph.store.base import BaseStore
from pydantic import BaseModel

from holdover.config.langgraph.factories import ProjectFactory, is_function
from holdover.tasks.agents.auth_user import AuthUser
from holdover.tasks.agents.context import for_schema
from holdover.tasks.internals.langgraph_sdk import ExecutionRuntime, ReadRuntime

_Need = Literal["tools", "config", "runtime"]

# Annotations are compared as text, as one that is imported only for type checkers stays text.
_BY_ANNOTATION: dict[str, _Need] = {"RunnableConfig": "config", "ServerRuntime": "runtime"}
_BY_NAME: dict[str, _Need] = {"tools": "tools", "config": "config", "runtime": "runtime"}
_OUTERMOST_TYPE = re.compile(r"(?:<class |None \| |(?:typing\.)?(?:Optional|Union)\[|')*([\w.]*)")


@dataclass(frozen=True)
class Job:
    """What a factory may learn of the job that it builds for."""

    context: dict[str, Any]
    thread_id: str
    user: str | None
    store: BaseStore
    # `holdover check` builds with no job to run.
    will_run: bool = True


class _NotInContext(KeyError):
    """Tells a key that a job would bring from one that is missing elsewhere."""


class _NoJob(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise _NotInContext(key)


def is_for_lack_of_a_job(error: Exception) -> bool:
    """Whether a factory failed because it needs a job's context, user or `execution_runtime`."""
    if isinstance(error, AttributeError):
        return error.name is not None and error.obj is None
    if isinstance(error, PermissionError):
        # `ensure_user` raises it with no errno, and the system never does.
        return error.errno is None
    return isinstance(error, _NotInContext)


class Factory:
    """`source` may also be the graph itself, which needs nothing."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._needs = _needs_of(source) if is_function(source) else []
        self.is_per_job = any(need != "tools" for _, need in self._needs)

    def given(self, tools: Sequence[Any], job: Job | None) -> Any:
        """The source, with its arguments bound."""
        by_place, by_name = [], {}
        for parameter, need in self._needs:
            value: Any = tools
            if job and need == "config":
                given = job.context | {"thread_id": job.thread_id}
                value = {"configurable": given if job.will_run else _NoJob(given), "metadata": {}}
            elif job and need == "runtime":
                value = _runtime(job, parameter.annotation)
            if parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL):
                by_place.append(value)
            else:
                by_name[parameter.name] = value
        return partial(self._source, *by_place, **by_name) if self._needs else self._source


def _needs_of(function: Callable[..., Any]) -> list[tuple[Parameter, _Need]]:
    needs: list[tuple[Parameter, _Need]] = []
    parameters = inspect.signature(function).parameters.values()
    # The Agent Server gives the config to a parameter whose type does not say otherwise.
    first: _Need = "config" if isinstance(function, ProjectFactory) else "tools"
    by_name = _BY_NAME if first == "tools" or len(parameters) > 1 else {"tools": _BY_NAME["tools"]}
    for place, parameter in enumerate(parameters):
        parameter = parameter.replace(annotation=_resolved(parameter.annotation, function))
        outermost = _OUTERMOST_TYPE.match(str(parameter.annotation))
        kind = outermost[1].rpartition(".")[2] if outermost else ""
        need = _BY_ANNOTATION.get(kind) or by_name.get(parameter.name)
        if (need or place == 0) and parameter.kind is not Parameter.VAR_KEYWORD:
            needs.append((parameter, need or first))
    return needs


def _resolved(annotation: Any, function: Callable[..., Any]) -> Any:
    """Evaluates one annotation.

    `get_type_hints` gives up on all of them if one names something unknown.
    """
    if isinstance(annotation, str):
        with contextlib.suppress(Exception):
            return eval(annotation, getattr(inspect.unwrap(function), "__globals__", {}))
    return annotation


def _runtime(job: Job, annotation: Any) -> Any:
    user: Any = None if job.user is None else AuthUser({"identity": job.user})
    if not job.will_run:
        return ReadRuntime(access_context="assistants.read", user=user, store=job.store)
    schema = _context_schema(annotation)
    context = schema(**for_schema(schema, job.context)) if schema else dict(job.context)
    return ExecutionRuntime(
        access_context="threads.create_run", user=user, store=job.store, context=context
    )


def _context_schema(annotation: Any) -> type[Any] | None:
    """The class in `ServerRuntime[Context]`, unless a dictionary stands for it."""
    for each in typing.get_args(annotation):
        if typing.get_origin(each):
            return _context_schema(each)
        if isinstance(each, type) and (
            dataclasses.is_dataclass(each) or issubclass(each, BaseModel)
        ):
            return each
    return None
