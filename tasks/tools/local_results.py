"""What a local tool returned, raised or wrote to the graph's state, as a call's recorded result."""

import base64
import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from langchain_core.messages import BaseMessage, ToolMessage
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command
from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from holdover.errors import HoldoverError
from holdover.ledger.calls.records import text_result
from holdover.tasks.calls import sizes
from holdover.tasks.calls.content import to_text
from holdover.tasks.checkpoints.serializer import SERIALIZER
from holdover.tasks.endings.results import plain

Redact = Callable[[str], str]
Result = dict[str, Any]

_DEEPEST = 4


class _NotStored(HoldoverError, AttributeError):
    pass


@dataclass(eq=False)
class Unstored:
    """Stands in, on a replay, for an object that cannot be stored. Stored rows name this class.

    It has the object's text and public attributes. Any other use of it fails the job.
    """

    _kind: str
    _text: str
    _attributes: dict[str, Any]

    def __str__(self) -> str:
        return self._text

    __repr__ = __str__

    def __getattr__(self, name: str) -> Any:
        attributes = vars(self).get("_attributes", {})
        return attributes[name] if name in attributes else self._refuse()

    def _refuse(self, *_: Any) -> NoReturn:
        raise _NotStored(
            f"A node ran again and used a tool's {vars(self).get('_kind')}, which could not be "
            "stored. Have the tool return plain data, a dataclass or a Pydantic model. If it has "
            "no effect, mark it read_only, and it is run again."
        )

    __bool__ = __len__ = __iter__ = __getitem__ = __call__ = _refuse


def of_value(value: Any, writes: Sequence[Any], redact: Redact, *, has_artifact: bool) -> Result:
    if type(value) is str:
        result = text_result(value)
    else:
        stored, text, is_whole = _packed(value, redact)
        content = stored[0] if has_artifact and type(stored) is tuple and stored else stored
        is_error = isinstance(content, ToolMessage) and content.status == "error"
        result = text_result(_content_of(content), is_error=is_error) | {"object": text}
        result |= {} if is_whole else {"is_partial": True}
    if sizes.fits(result := result | _of_writes(writes, redact)):
        return result
    result = sizes.too_large(is_error=False)
    stand_in = Unstored("large result", to_text(result), {})
    stored = (stand_in, None) if has_artifact else stand_in
    return result | {"object": _packed(stored, redact)[1], "is_partial": True}


def of_error(error: BaseException, writes: Sequence[Any], redact: Redact) -> Result:
    """The result to record for an exception. `redact` also shortens a long text."""
    text = redact(f"{type(error).__name__}: {text_of(error)}")
    # LangGraph steers with some exceptions, such as a subgraph's command to its parent.
    result = text_result(text, is_error=not isinstance(error, GraphBubbleUp))
    if isinstance(error, ValidationError):
        lines = [(e["type"], e["msg"], e["loc"], e["input"]) for e in error.errors()]
        state: Any = (error.title, lines), {}
    else:
        filenames = [error.filename] if isinstance(error, OSError) and error.filename else []
        state = (*error.args, *filenames), vars(error)
    raised = {
        "classes": [f"{kind.__module__}:{kind.__qualname__}" for kind in type(error).__mro__[:-1]],
        "state": _packed(_storable(state, redact, _DEEPEST + 2), redact)[1],
    }
    whole = result | {"raised": raised} | _of_writes(writes, redact)
    return whole if sizes.fits(whole) else result


def text_of(value: object) -> str:
    try:
        return str(value)
    except Exception:  # The effect has happened, so nothing may keep it from being recorded.
        return f"<{type(value).__name__}>"


def value_in(result: Result, *, has_artifact: bool) -> Any:
    if "object" in result:
        return _unpacked(result["object"])
    value = result.get("value", to_text(result))
    return (value, None) if has_artifact else value  # A person or a reconciler gave it.


def writes_in(result: Result) -> list[Any]:
    return list(_unpacked(result["writes"])) if "writes" in result else []


def objects_in(result: Result) -> list[Any]:
    """All that was returned, raised or written, as far as it is more than text."""
    packed = (result.get("object"), result.get("writes"), result.get("raised", {}).get("state"))
    return [_unpacked(each) for each in packed if each]


def error_in(result: Result) -> BaseException:
    """Rebuilds the exception, as its own class or the nearest base that this worker has loaded."""
    args, attributes = _unpacked(result["raised"]["state"])
    loaded = {f"{k.__module__}:{k.__qualname__}": k for k in _subclasses(BaseException)}
    for kind in filter(None, map(loaded.get, result["raised"]["classes"])):
        if kind is ValidationError:
            return ValidationError.from_exception_data(args[0], list(map(_line_error, args[1])))
        with contextlib.suppress(Exception):
            # A class's own __init__ may take other arguments, and may do anything.
            error = kind(*args) if kind.__module__ == "builtins" else kind.__new__(kind, *args)
            error.args = error.args or tuple(args)
            vars(error).update(attributes)
            return error
    return RuntimeError(to_text(result))


def _line_error(line: Sequence[Any]) -> InitErrorDetails:
    kind, message, location, given = line
    return {"type": PydanticCustomError(kind, message), "loc": tuple(location), "input": given}


def _subclasses(kind: type[BaseException]) -> Iterator[type[BaseException]]:
    yield kind
    for subclass in type.__subclasses__(kind):
        yield from _subclasses(subclass)


def _of_writes(writes: Sequence[Any], redact: Redact) -> Result:
    return {"writes": _packed(list(writes), redact)[1]} if writes else {}


def _content_of(value: Any) -> str:
    if isinstance(value, Command) and isinstance(value.update, dict):
        messages = value.update.get("messages")
        value = messages[-1] if isinstance(messages, list) and messages else value.update
    if isinstance(value, BaseMessage):
        return str(value.text)
    if isinstance(value, str | Unstored):
        return str(value)
    return json.dumps(plain(value), ensure_ascii=False)


def _packed(value: Any, redact: Redact) -> tuple[Any, str, bool]:
    """The value as it is stored, its stored form, and whether that is the whole of it."""
    try:
        body, is_whole = SERIALIZER.dumps_typed(value)[1], True
    except TypeError:  # The effect has happened, so something must be recorded.
        value = _storable(value, str, _DEEPEST, redact)
        body, is_whole = SERIALIZER.dumps_typed(value)[1], False
    return value, base64.b64encode(body).decode(), is_whole


def _unpacked(text: str) -> Any:
    return SERIALIZER.loads_typed(("msgpack", base64.b64decode(text)))


def _storable(
    value: Any, for_text: Redact, depth: int, within_objects: Redact | None = None
) -> Any:
    """`value`, with a stand-in for each part that cannot be stored."""
    within_objects = within_objects or for_text
    if type(value) is str:
        return for_text(value).encode(errors="replace").decode()
    if depth and type(value) in (list, tuple):
        return type(value)(_storable(v, for_text, depth - 1, within_objects) for v in value)
    if depth and type(value) is dict and all(type(key) in (str, int) for key in value):
        return {k: _storable(v, for_text, depth - 1, within_objects) for k, v in value.items()}
    with contextlib.suppress(TypeError):
        SERIALIZER.dumps_typed(value)
        return value
    if isinstance(value, ToolMessage):
        artifact = _storable(value.artifact, for_text, depth, within_objects)
        content = _storable(value.content, for_text, depth, within_objects)
        return value.model_copy(update={"artifact": artifact, "content": content})
    attributes = getattr(value, "__dict__", {}) if depth else {}
    public = {
        name: _storable(item, within_objects, depth // 2)
        for name, item in attributes.items()
        if not name.startswith("_")
    }
    return Unstored(type(value).__name__, _storable(text_of(value), for_text, 0), public)
