"""One tool's schema fails no job of its agent."""

import copy

import pytest
from fastmcp import FastMCP
from fastmcp.tools import Tool
from jsonschema import Draft202012Validator
from langchain.agents import create_agent
from mcp import types

from holdover.config import ServerConfig
from holdover.tasks.tools.model_schemas import Unmendable, for_models
from holdover.tasks.tools.targets import targets_of
from holdover.workers.checkup import check_up
from tests.tasks.models.conftest import own_model
from tests.tasks.models.endpoints import Anthropic, Bedrock, Gemini, Ollama, OpenAI

TEXT, ANY_LIST = {"type": "string"}, {"type": "array", "items": {}}


def takes(*required, **properties):
    return {"type": "object", "properties": properties} | (
        {"required": [*required]} if required else {}
    )


EITHER = {"oneOf": [takes("key", "a", key=TEXT, a=TEXT), takes("key", "b", key=TEXT, b=TEXT)]}
FIELDS = [
    ({"type": "array"}, ANY_LIST),
    ({"type": "array", "items": {"type": "array"}}, {"type": "array", "items": ANY_LIST}),
    ({"type": ["array", "null"]}, {"anyOf": [ANY_LIST, {"type": "null"}]}),
    ({"type": "array", "items": [TEXT]}, ANY_LIST | {"prefixItems": [TEXT]}),
    ({"$ref": "#/$defs/gone", "description": "x"}, {"description": "x"}),
    ({"$ref": "https://example.invalid/a.json"}, {}),
    ({"$ref": "#"}, {"type": "object"}),
    ({"$ref": "#/properties/field"}, {}),
    ({"type": "int", "required": True, "minimum": "1"}, {"type": "integer"}),
    ({"type": "file", "description": None}, {}),
    ({"type": "integer", "enum": [1, 2]}, {"type": "integer", "description": "One of [1, 2]."}),
    (TEXT | {"pattern": r"\p{L}", "default": {"$ref": "x"}}, TEXT),
    (takes("lost"), takes("lost", lost={})),
    (True, {}),
]


def server_with(**schemas):
    server = FastMCP("odd", dereference_schemas=False)
    for name, schema in schemas.items():
        server.add_tool(Tool(name=name, description=name, parameters=schema))
    return server


odd = server_with(
    either={"type": "object"} | EITHER,
    hopeless=takes(**{"$ref": TEXT}),
    **{f"odd{at}": takes(field=field) for at, (field, _) in enumerate(FIELDS)},
)
crowded = server_with(query=takes(**{"$top": TEXT}), **{f"t{at}": takes() for at in range(129)})


@pytest.mark.parametrize(("given", "wanted"), FIELDS)
def test_a_field_is_mended(given, wanted):
    schema = takes(field=copy.deepcopy(given))
    assert for_models(schema) == takes(field=wanted)
    assert schema == takes(field=given)


def test_a_sound_schema_stays_as_it_is():
    schema = takes("type", type={"enum": ["a"], "default": "a"}, items=ANY_LIST | {"minItems": 1})
    assert for_models(schema) == schema


@pytest.mark.parametrize("schema", [EITHER, {"$ref": "#/$defs/it", "$defs": {"it": EITHER}}])
def test_the_roots_alternatives_become_one_object(schema):
    mended = for_models(schema)
    assert '["key", "a"] or ["key", "b"]' in mended.pop("description")
    assert mended == takes("key", key=TEXT, a=TEXT, b=TEXT)


def test_references_that_multiply_are_cut_short():
    fields = {f"f{at}": {"$ref": f"#/$defs/d{at}"} for at in range(12)}
    schema = takes(**fields) | {"$defs": {f"d{at}": takes(**fields) for at in range(12)}}
    assert for_models(schema)["properties"]["f0"]["properties"].keys() == fields.keys()


def test_arguments_that_are_no_object_cannot_be_mended():
    with pytest.raises(Unmendable):
        for_models(TEXT)


def test_edits_are_checked_by_the_servers_own_alternatives_without_the_hidden_key():
    settings = ServerConfig(target="a:b", tools={"pay": {"idempotency_argument": "key"}})
    (target,) = targets_of(
        "bank", settings, [types.Tool(name="pay", input_schema={"type": "object"} | EITHER)]
    )
    accepts = Draft202012Validator(target.schema).is_valid
    assert [accepts(each) for each in ({"a": ""}, {}, {"a": "", "b": ""})] == [True, False, False]
    assert [*for_models(target.schema)["properties"]] == ["a", "b"]


@pytest.mark.parametrize("provider", [OpenAI, Anthropic, Bedrock, Gemini, Ollama])
def test_every_client_takes_the_mended_schemas(project, api):
    policies = {"hopeless": {"approval": True}}
    project.settings["servers"]["bank"] = {"target": f"{__name__}:odd", "tools": policies}
    project.submit()
    assert project.text() == "done"
    request = str(api.requests[0])
    assert (request.count("bank__"), "hopeless" in request) == (len(FIELDS) + 1, False)


@pytest.mark.parametrize(("provider", "lost"), [(OpenAI, {"t127", "t128"}), (Anthropic, {"query"})])
@pytest.mark.parametrize("from_factory", [False, True])
def test_what_a_provider_refuses_is_left_out_and_named(project, api, deploy, lost, from_factory):
    project.settings["servers"]["bank"] = {"target": f"{__name__}:crowded"}
    if from_factory:
        model = own_model(project)
        deploy(lambda tools: create_agent(model, [*tools.values()]))
    project.submit()
    assert project.text() == "done"
    names = {each.get("function", each)["name"] for each in api.requests[0]["tools"]}
    assert len(names) == 130 - len(lost)
    report = check_up(project.config()).findings[-1]
    assert report.ok
    assert all(f"bank__{name}" in report.message and f"bank__{name}" not in names for name in lost)


@pytest.mark.parametrize("provider", [Bedrock])
def test_so_it_is_from_a_factorys_request_to_bedrock(project, api, deploy):
    project.settings["servers"]["bank"] = {"target": f"{__name__}:crowded"}
    model = own_model(project)
    deploy(lambda tools: create_agent(model, [tools["query"], tools["t0"]]))
    project.submit()
    assert project.text() == "done"
    tools = api.requests[0]["toolConfig"]["tools"]
    assert [each["toolSpec"]["name"] for each in tools] == ["bank__t0"]
