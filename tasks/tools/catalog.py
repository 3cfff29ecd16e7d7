"""An agent's tools by name, for what needs one before it is called: reviews, `check` and tests."""

import contextlib
import functools
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from langchain_core.tools import BaseTool

from holdover.config import AgentConfig
from holdover.config.imports import module_name
from holdover.tasks.calls.target import Target
from holdover.tasks.tools.policies import target_of
from holdover.tasks.tools.remote import ServerTool

_HOLD_TOOLS = ("langchain", "langgraph", "deepagents")
# A larger collection is taken for data, and the rest of it is not searched.
_MOST_ITEMS = 1000


class Catalog:
    """Local tools are searched for in the agent's objects, and only when one is asked for."""

    def __init__(
        self, agent: str, settings: AgentConfig, graph: object, of_servers: Mapping[str, Target]
    ) -> None:
        self.of_servers = of_servers
        self._agent, self._settings, self._graph = agent, settings, graph
        self._module = module_name(settings.factory or "")

    def find(self, name: str) -> Target | None:
        if name in self.of_servers:
            return self.of_servers[name]
        found = next((target for target in self.local if target.name == name), None)
        if found is None and name in self._settings.local_tools:
            return target_of(name, self._agent, self._settings)
        return found

    @functools.cached_property
    def local(self) -> list[Target]:
        """The tools that the graph holds, or that its nodes' code refers to.

        The nearest come first.
        """
        tools = [each for each in self._search(self._graph) if _is_a(each, BaseTool)]
        return [target_of(tool, self._agent, self._settings) for tool in tools]

    def names(self) -> set[str]:
        """The names of all the tools, with those that the agent's modules hold or can make."""
        names = {*self.of_servers, *(target.name for target in self.local)}
        for each in self._search(sys.modules.get(self._module)):
            if _is_a(each, BaseTool):
                names.add(each.name)
            elif _is_a(each, type) and issubclass(each, BaseTool):
                names.add(str(each.model_fields["name"].default))
            elif _is_a(each, FunctionType) and self._is_users(each.__module__):
                names.update(_made_in(each.__code__))
        return names

    def _search(self, root: object) -> Iterator[Any]:
        seen, waiting = dict[int, object](), deque([root])
        while waiting:
            each = waiting.popleft()
            if id(each) not in seen and not _is_a(each, ServerTool):
                seen[id(each)] = each
                yield each
                waiting += self._held_by(each)

    def _held_by(self, holder: Any) -> list[Any]:
        if _is_a(holder, dict):
            return list(islice(dict.values(holder), _MOST_ITEMS))
        if _is_a(holder, list | tuple | set | frozenset):
            return list(islice(holder, _MOST_ITEMS))
        if _is_a(holder, functools.partial):
            return [holder.func, holder.args, holder.keywords]
        if _is_a(holder, MethodType):
            return [holder.__func__, holder.__self__]
        if _is_a(holder, FunctionType):
            return self._used_by(holder)
        if _is_a(holder, ModuleType | type):
            name = holder.__name__ if _is_a(holder, ModuleType) else holder.__module__
            own = vars(holder).items() if self._is_users(name) else ()
            return [value for key, value in own if key != "__builtins__"]
        module = str(type(holder).__module__)
        if module.startswith(_HOLD_TOOLS) or self._is_users(module):
            return [type(holder), *_attributes_of(holder)]
        return []

    def _used_by(self, function: FunctionType) -> list[Any]:
        used: list[Any] = [function.__defaults__, function.__kwdefaults__, vars(function)]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                used.append(cell.cell_contents)
        if self._is_users(function.__module__):
            names = [name for code in _codes(function.__code__) for name in code.co_names]
            used += [function.__globals__.get(name) for name in names]
        return used

    def _is_users(self, module: str | None) -> bool:
        package = (module or "builtins").partition(".")[0]
        if package == self._module.partition(".")[0]:
            return True
        file = str(getattr(sys.modules.get(module or ""), "__file__", "site-packages"))
        is_installed = "site-packages" in file or "dist-packages" in file
        return not (is_installed or package == "holdover" or package in sys.stdlib_module_names)


def _is_a(value: Any, kind: Any) -> bool:
    """Like `isinstance`, which would evaluate a lazy proxy such as Django's settings."""
    return issubclass(type(value), kind)


def _attributes_of(holder: Any) -> Iterator[Any]:
    for name in ("__dict__", "__pydantic_private__", *getattr(type(holder), "__slots__", ())):
        with contextlib.suppress(AttributeError):
            yield object.__getattribute__(holder, name)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _made_in(code: CodeType) -> Iterator[str]:
    """The names that a function may give to the tools that it makes."""
    for each in _codes(code):
        if {"tool", "Tool", "StructuredTool", "as_tool"} & set(each.co_names):
            for constant in each.co_consts:
                if isinstance(constant, CodeType | str):
                    yield constant if isinstance(constant, str) else constant.co_name
