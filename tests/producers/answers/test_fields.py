import pytest

from holdover import InvalidInput
from holdover.producers.answers.field_values import read_words
from holdover.producers.answers.fields import fields_of

DEFINITIONS = {"Count": {"type": "integer"}, "Loop": {"$ref": "#/$defs/Loop"}}
OPTIONAL_COUNT = {"anyOf": [{"type": "integer"}, {"type": "null"}]}
COUNTS = {"type": "array", "items": {"$ref": "#/$defs/Count"}}


def read(field, *words):
    return read_words({"properties": {"x": field}, "$defs": DEFINITIONS}, words)


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ({"type": "string"}, "007", "007"),
        ({"type": "string"}, "a=b:=c", "a=b:=c"),
        ({"type": "string"}, "", ""),
        ({}, "007", "007"),
        (True, "true", "true"),
        ({"type": ["string", "integer"]}, "7", "7"),
        ({"type": ["string", "null"]}, "null", "null"),
        ({"type": "integer"}, "007", 7),
        ({"type": "integer"}, "-3", -3),
        ({"type": "number"}, "1.5e2", 150.0),
        ({"type": "number"}, "9007199254740993", 9007199254740993),
        ({"type": "boolean"}, "YES", True),
        ({"type": "boolean"}, "False", False),
        ({"enum": [1, "2"]}, "1", 1),
        ({"enum": [1, "2"]}, "2", "2"),
        ({"oneOf": [{"const": 1, "title": "One"}, {"const": 2}]}, "2", 2),
        ({"const": True}, "yes", True),
        (OPTIONAL_COUNT, "3", 3),
        (OPTIONAL_COUNT, "null", None),
        ({"$ref": "#/$defs/Count"}, "3", 3),
        ({"allOf": [{"$ref": "#/$defs/Count"}]}, "3", 3),
        ({"$ref": "#/$defs/Loop"}, "3", "3"),
        ({"$ref": "other.json#/$defs/Count"}, "3", "3"),
        (COUNTS, "1, 2", [1, 2]),
        (COUNTS, "[1, 2]", [1, 2]),
        (COUNTS, "", []),
        ({"type": "array"}, "007,b", ["007", "b"]),
        ({"type": "array", "items": {"anyOf": [{"const": "a"}, {"const": "b"}]}}, "a", ["a"]),
        ({"anyOf": [COUNTS, {"type": "null"}]}, "1,2", [1, 2]),
        ({"type": "object"}, '{"a": 1}', {"a": 1}),
    ],
)
def test_a_value_is_read_by_its_schema(field, text, value):
    assert repr(read(field, f"x={text}")) == repr({"x": value})


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ({"type": "integer"}, "1.5"),
        ({"type": "integer"}, "1_000"),
        ({"type": "integer"}, "9" * 5000),
        ({"type": "number"}, "nan"),
        ({"type": "number"}, "1e999"),
        ({"type": "boolean"}, "maybe"),
        ({"type": "boolean"}, ""),
        (OPTIONAL_COUNT, "many"),
        (COUNTS, "1,two"),
        (COUNTS, "[1,"),
        ({"type": "object"}, "[]"),
    ],
)
def test_a_value_that_does_not_parse_is_refused_by_field(field, text):
    with pytest.raises(InvalidInput) as refusal:
        read(field, f"x={text}")
    assert list(refusal.value.fields) == ["x"]


def test_json_gives_any_value():
    assert read({"type": "string"}, 'x:={"a": [null]}') == {"x": {"a": [None]}}


def test_every_bad_word_is_named():
    with pytest.raises(InvalidInput) as refusal:
        read({}, "x=1", "x:=2", "bare", "y:=nope", "=3")
    assert list(refusal.value.fields) == ["x", "bare", "y", "=3"]
    assert refusal.value.fields["x"] == "is given twice"


def test_fields_are_found_behind_a_reference():
    size = {"enum": ["s", "l"], "enumNames": ["Small", "Large"]}
    order = {"properties": {"size": size}, "required": ["size"]}
    (field,) = fields_of({"$ref": "#/$defs/Order", "$defs": {"Order": order}})
    assert (field.name, field.required, field.types) == ("size", True, ["string"])
    assert field.choices == [("s", "Small"), ("l", "Large")]


@pytest.mark.parametrize(
    "broken", [None, {"type": 3}, {"type": [{}]}, {"enum": 3}, {"anyOf": [3]}, {"$ref": "#/a/b"}]
)
def test_a_broken_schema_leaves_text_as_it_is(broken):
    assert read(broken, "x=1") == {"x": "1"}
