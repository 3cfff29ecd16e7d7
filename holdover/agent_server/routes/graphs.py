"""What an assistant's graph looks like: its drawing, its schemas and its subgraphs."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from langchain_core.utils.pydantic import create_model_v2
from langgraph.pregel import Pregel

from holdover.agent_server.access import Access, TheAccess
from holdover.agent_server.routes.assistants import readable
from holdover.agent_server.server import Server, TheServer
from holdover.agent_server.wire import respond
from holdover.tasks.agents.building import Graph
from holdover.tasks.endings.results import plain

router = APIRouter()

Depth = Annotated[str, Query(pattern=r"^(?i:true|false|[0-9]{1,6})$")]


@router.get("/assistants/{assistant_id}/graph")
async def drawing(
    server: TheServer, access: TheAccess, assistant_id: str, xray: Depth = "false"
) -> Response:
    def draw(graph: Graph, _: str) -> Any:
        depth = int(xray) if xray.isdigit() else xray.lower() == "true"
        drawn = graph.get_graph(xray=depth).to_json()
        for node in drawn["nodes"]:
            if isinstance(node.get("data"), dict):  # The `id` would reveal the code's module path.
                node["data"].pop("id", None)
        return drawn

    return await _describe(server, access, assistant_id, draw)


@router.get("/assistants/{assistant_id}/schemas")
async def schemas(server: TheServer, access: TheAccess, assistant_id: str) -> Response:
    return await _describe(server, access, assistant_id, _schemas)


@router.get("/assistants/{assistant_id}/subgraphs")
async def subgraphs(
    server: TheServer, access: TheAccess, assistant_id: str, recurse: bool = False
) -> Response:
    return await subgraphs_at(server, access, assistant_id, "", recurse)


@router.get("/assistants/{assistant_id}/subgraphs/{namespace}")
async def subgraphs_at(
    server: TheServer, access: TheAccess, assistant_id: str, namespace: str, recurse: bool = False
) -> Response:
    def describe(graph: Graph, name: str) -> Any:
        found = graph.get_subgraphs(namespace=namespace or None, recurse=recurse)
        return {path: _schemas(each, name) for path, each in found if isinstance(each, Pregel)}

    return await _describe(server, access, assistant_id, describe)


async def _describe(
    server: Server, access: Access, assistant_id: str, describe: Callable[[Graph, str], Any]
) -> Response:
    assistant = await readable(server, access, assistant_id)
    async with server.graphs.open(assistant.graph_id, assistant.context, access.user) as graph:
        described = await asyncio.to_thread(describe, graph, assistant.graph_id)
    return respond(server.config.environment.redact_within(plain(described)))


def _schemas(graph: Graph, name: str) -> dict[str, Any]:
    context = _or_none(graph.get_context_jsonschema)
    return {
        "graph_id": name,
        "input_schema": _or_none(graph.get_input_jsonschema),
        "output_schema": _or_none(graph.get_output_jsonschema),
        "state_schema": _or_none(lambda: _state_schema(graph)),
        "config_schema": context or {},
        "context_schema": context,
    }


def _state_schema(graph: Graph) -> dict[str, Any]:
    def model_of(types: dict[str, Any]) -> dict[str, Any]:
        fields = {name: (kind, None) for name, kind in types.items()}
        model = create_model_v2(graph.get_name("State"), field_definitions=fields)
        return model.model_json_schema()

    types = {name: graph.channels[name].UpdateType for name in graph.stream_channels_list}  # type: ignore[union-attr]
    return model_of({k: v if _or_none(model_of, {k: v}) else Any for k, v in types.items()})


def _or_none(make: Callable[..., Any], *arguments: Any) -> Any:
    """Return a schema, or None for types that have none, for which libraries raise anything."""
    try:
        return make(*arguments)
    except Exception:
        return None
