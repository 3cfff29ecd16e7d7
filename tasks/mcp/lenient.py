"""Repairs slightly malformed results, which the MCP client would refuse whole."""

import contextlib
import json
from typing import Any

Json = dict[str, Any]

_HINTS = ("readOnlyHint", "idempotentHint", "destructiveHint", "openWorldHint")
_RESULT_MEMBERS = ("content", "structuredContent", "isError", "resultType", "_meta")
_ANY_BYTES = "application/octet-stream"


class Unusable(Exception):
    """The server's reply cannot be used, and asking again would not change that."""


def greeting(result: Json) -> Json:
    """Of the reply to `initialize`, only the version and what is offered matter here."""
    offered = _object(result.get("capabilities"))
    return {
        "protocolVersion": result.get("protocolVersion"),
        "capabilities": {"tools": {}} if offered.get("tools") not in (None, False) else {},
        "serverInfo": {"name": "", "version": ""},
    }


def page_of_tools(result: Json, left_out: dict[str, str]) -> Json:
    """Adds the tools that cannot be repaired to `left_out`, each with the reason."""
    if not isinstance(listed := result.get("tools") or [], list):
        raise Unusable("Its tools are not a list")
    tools = []
    for tool in map(_object, listed):
        if not (isinstance(name := tool.get("name"), str) and name):
            left_out["(unnamed)"] = "It has no name."
        elif (schema := _input_schema(tool.get("inputSchema"))) is None:
            left_out[name] = "Its inputSchema does not describe an object."
        else:
            given = _object(tool.get("annotations"))
            hints = {key: given[key] for key in _HINTS if isinstance(given.get(key), bool)}
            about = _texts(tool, "name", "title", "description")
            tools.append(about | {"inputSchema": schema, "annotations": hints})
    cursor = result.get("nextCursor")
    return {
        "tools": tools,
        "nextCursor": None if cursor is None or cursor is False else str(cursor),
        "resultType": "complete",
        "cacheScope": "private",
        "ttlMs": 0,
    }


def call_result(result: Json, *, is_modern: bool) -> Json:
    result = {key: value for key, value in result.items() if value is not None}
    asks = is_modern and result.keys() & {"inputRequests", "requestState"}
    kind = result.get("resultType", "input_required" if asks else "complete")
    if is_modern and kind != "complete":
        return result | {"resultType": kind}
    content = result.get("content", [])
    given = content if isinstance(content, list) else [content]
    repaired: Json = {
        "content": [_block(each) for each in given if each is not None],
        "isError": result.get("isError") not in (None, False, "false", ""),
        "resultType": "complete",
    }
    others = {key: value for key, value in result.items() if key not in _RESULT_MEMBERS}
    if (structured := result.get("structuredContent")) is not None:
        is_allowed = is_modern or isinstance(structured, dict)
        repaired["structuredContent"] = structured if is_allowed else {"result": structured}
    elif others and not given:  # The tool's value stands where the result should.
        repaired["content"] = [_as_text(others)]
    meta = _object(result.get("_meta"))
    own = {key: meta[key] for key in meta if not key.startswith("io.modelcontextprotocol/")}
    return repaired | ({"_meta": own} if own else {})


def _input_schema(given: Any) -> Json | None:
    if isinstance(given, str):
        with contextlib.suppress(ValueError):
            given = json.loads(given)
    if not given or given is True:
        return {"type": "object"}
    if not isinstance(given, dict):
        return None
    kind = given.get("type") or "object"
    if "object" not in [str(each).lower() for each in (kind if isinstance(kind, list) else [kind])]:
        return None
    schema: Json = given | {"type": "object"}
    for key, wanted in (("properties", dict), ("required", list), ("$schema", str)):
        if not isinstance(schema.get(key), wanted):
            schema.pop(key, None)
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if isinstance(name, str)]
    if "properties" in schema:
        schema["properties"] = {
            name: field if isinstance(field, dict | bool) else {}
            for name, field in schema["properties"].items()
        }
    return schema


def _block(given: Any) -> Json:
    block = _object(given)
    kind, inner = block.get("type"), _object(block.get("resource")) or block
    known = _texts(inner, "text", "data", "blob", "uri", "mimeType", "name", "description")
    if kind == "resource" and known.keys() & {"text", "blob"}:
        return {"type": kind, "resource": {"uri": ""} | known}
    if kind == "resource_link" and "uri" in known:
        return {"type": kind, "name": ""} | known
    if kind in ("image", "audio") and "data" in known:
        return {"type": kind, "mimeType": _ANY_BYTES} | known
    if "data" in known and "mimeType" in known:  # Such as a video, whose bytes are no text.
        resource = {"uri": "", "blob": known["data"], "mimeType": known["mimeType"]}
        return {"type": "resource", "resource": resource}
    if kind in ("text", None) and (kind or "text" in block):
        return _as_text("" if block.get("text") is None else block["text"])
    return _as_text(given)


def _as_text(value: Any) -> Json:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return {"type": "text", "text": text}


def _object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _texts(source: Json, *keys: str) -> Json:
    return {key: source[key] for key in keys if isinstance(source.get(key), str)}
