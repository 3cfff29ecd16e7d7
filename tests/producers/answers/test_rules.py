import select
import socket
from datetime import UTC, datetime

import pytest

from holdover.errors import InvalidInput
from holdover.producers.answers import validation
from holdover.producers.answers.field_values import read_words
from holdover.producers.answers.rules import checked_content
from holdover.records import Question

ACTIONS = {
    "form": ["accept", "decline", "cancel"],
    "url": ["accept", "decline", "cancel"],
    "approval": ["accept", "decline"],
    "reconcile": ["done", "retry", "fail"],
}
BOOKING = {
    "type": "object",
    "properties": {
        "seats": {"type": "integer", "maximum": 8},
        "class": {"enum": ["first", "second"]},
        "address": {"type": "object", "required": ["city"]},
    },
    "required": ["seats"],
}


def question(request_type="form", schema=None, arguments=None):
    return Question(
        question_id="q_1",
        operation_id="op",
        request_type=request_type,
        message="Book?",
        schema=schema or {},
        url=None,
        tool=None,
        arguments=arguments or {},
        actions=ACTIONS[request_type],
        approvers=[],
        checkpoint_id=None,
        asked_at=datetime.now(UTC),
        expires_at=None,
    )


def form_of(field):
    return question(schema={"type": "object", "properties": {"x": field}})


def problems(asked, content, action="accept"):
    with pytest.raises(InvalidInput) as refusal:
        checked_content(asked, action, content)
    assert all(field in str(refusal.value) for field in refusal.value.fields)
    return refusal.value.fields


def test_a_good_answer_is_kept_as_it_is():
    content = {"seats": 8, "class": "first"}
    assert checked_content(question(schema=BOOKING), "accept", content) == content


def test_every_bad_field_is_named():
    found = problems(question(schema=BOOKING), {"class": "third", "address": {}})
    assert found.keys() == {"seats", "class", "address.city"}


@pytest.mark.parametrize("seats", [99, "2", True, 1.5, None])
def test_a_value_is_refused_rather_than_converted(seats):
    assert problems(question(schema=BOOKING), {"seats": seats}).keys() == {"seats"}


def test_a_mistyped_field_is_refused_with_the_nearest_name():
    assert "'class'" in problems(question(schema=BOOKING), {"seats": 1, "clas": "first"})["clas"]


@pytest.mark.parametrize("others", [True, {}, {"type": "integer"}])
def test_a_schema_that_allows_other_fields_gets_them(others):
    asked = question(schema=BOOKING | {"additionalProperties": others})
    assert checked_content(asked, "accept", {"seats": 1, "bags": 2}) == {"seats": 1, "bags": 2}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("date", "2028-02-29", ["2027-02-29", "29/02/2028", "20280229"]),
        ("date-time", "2027-01-03T10:00:00+01:00", ["2027-01-03", "2027-01-03T25:00:00Z"]),
        ("time", "10:00:00Z", ["25:00:00Z"]),
        ("email", "ann+x@example.com", ["ann", "ann@", "@example.com", "ann smith@example.com"]),
        ("uri", "https://example.com/a?b=c", ["example.com", "https://example.com/a b"]),
    ],
)
def test_formats_are_checked(name, good, bad):
    asked = form_of({"type": "string", "format": name})
    assert checked_content(asked, "accept", {"x": good}) == {"x": good}
    for value in bad:
        assert problems(asked, {"x": value})["x"].startswith("must be a")


def nullable(own):
    return {"anyOf": [own, {"type": "null"}]}


PETS = [
    {"type": "object", "properties": {"kind": {"const": kind}, "age": {"maximum": most}}}
    for kind, most in (("cat", 30), ("dog", 20))
]


@pytest.mark.parametrize(
    ("own", "value", "said"),
    [
        (nullable({"type": "integer", "maximum": 8}), 9, {"x": "must be at most 8"}),
        (nullable({"type": "integer"}), "9", {"x": "must be a whole number or null"}),
        (nullable({"enum": ["a", "b"]}), "c", {"x": 'must be "a", "b" or null'}),
        (nullable({"type": "object", "required": ["a"]}), {}, {"x.a": "is required"}),
        ({"oneOf": PETS}, {"kind": "dog", "age": 25}, {"x.age": "must be at most 20"}),
        ({"oneOf": [{}, {}]}, 1, {"x": "must fit exactly one of its alternatives"}),
        ({"minItems": 1}, [], {"x": "must have at least 1 item"}),
        (
            {"minLength": 3, "pattern": "^a"},
            "b",
            {"x": "must have at least 3 characters, and must match the pattern ^a"},
        ),
    ],
)
def test_a_fault_is_said_plainly(own, value, said):
    assert problems(form_of(own), {"x": value}) == said


def test_an_unknown_or_unreadable_field_does_not_hide_the_other_faults():
    asked = question(schema=BOOKING)
    assert problems(asked, {"seats": 9, "clas": "first"}).keys() == {"seats", "clas"}
    with pytest.raises(InvalidInput) as refusal:
        read_words(BOOKING, ["seats=two", "class=third"])
    assert refusal.value.fields.keys() == {"seats", "class"}


def test_a_reference_within_the_schema_is_followed():
    schema = {"properties": {"x": {"$ref": "#/$defs/small"}}, "$defs": {"small": {"maximum": 3}}}
    assert problems(question(schema=schema), {"x": 4}).keys() == {"x"}


def test_a_reference_to_an_address_fetches_nothing():
    with socket.create_server(("127.0.0.1", 0)) as server:
        asked = form_of({"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/schema"})
        assert checked_content(asked, "accept", {"x": 1}) == {"x": 1}
        assert select.select([server], [], [], 0)[0] == []


def test_a_reference_that_leads_nowhere_refuses_nothing_and_the_rest_still_holds():
    schema = {"properties": {"x": {"$ref": "#/$defs/gone"}, "y": {"maximum": 3}}}
    assert problems(question(schema=schema), {"x": 9, "y": 9}).keys() == {"y"}


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"x": {"type": "text"}}},
        {"$ref": "#"},
        {"$schema": ["not", "a", "name"]},
    ],
)
def test_a_question_with_a_broken_schema_can_still_be_declined(schema):
    with pytest.raises(InvalidInput, match="Decline"):
        checked_content(question(schema=schema), "accept", {"x": "a"})
    assert checked_content(question(schema=schema), "decline", {}) == {}


def test_a_long_value_is_not_repeated_in_full():
    assert len(problems(form_of({"maxLength": 5}), {"x": "a" * 100_000})["x"]) < 300


@pytest.mark.parametrize(("request_type", "action"), [("form", "done"), ("reconcile", "accept")])
def test_another_types_action_is_refused_with_the_choices(request_type, action):
    with pytest.raises(InvalidInput, match=", ".join(ACTIONS[request_type])):
        checked_content(question(request_type), action, {})


@pytest.mark.parametrize(
    ("request_type", "action", "content"),
    [("approval", "decline", {"reason": "Too dear."}), ("reconcile", "done", {"result": [1]})],
)
def test_a_reason_and_a_result_are_optional(request_type, action, content):
    assert checked_content(question(request_type), action, content) == content
    assert checked_content(question(request_type), action, {}) == {}


@pytest.mark.parametrize(
    ("request_type", "action"), [("form", "decline"), ("url", "accept"), ("reconcile", "retry")]
)
def test_an_action_without_fields_refuses_them(request_type, action):
    assert problems(question(request_type), {"seats": 1}, action).keys() == {"seats"}


def test_an_approval_stores_only_what_was_edited():
    asked = question("approval", BOOKING, {"seats": 2, "class": "first"})
    assert checked_content(asked, "accept", {"seats": 2, "class": "second"}) == {"class": "second"}
    assert checked_content(asked, "accept", asked.arguments) == {}


def test_an_edited_argument_is_checked():
    asked = question("approval", BOOKING, {"seats": 2})
    assert problems(asked, {"seats": 99}).keys() == {"seats"}


@pytest.mark.parametrize(("shown", "edited"), [(1, True), ([0], [False]), ({"a": 1}, {"a": True})])
def test_an_edit_that_python_finds_equal_is_still_an_edit(shown, edited):
    asked = question("approval", {"properties": {"x": {}}}, {"x": shown})
    assert repr(checked_content(asked, "accept", {"x": edited})) == repr({"x": edited})


@pytest.mark.parametrize("content", [{"x": float("nan")}, {"x": b"bytes"}, {1: 2}, "yes", [1]])
def test_content_that_is_no_json_object_is_refused(content):
    with pytest.raises(InvalidInput, match="JSON"):
        checked_content(form_of({}), "accept", content)


DOUBLING = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {
    "d60": {}
}


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"code": {"pattern": "^(a+)+$"}}},
        {"properties": {"code": {"$ref": "#/$defs/d0"}}, "$defs": DOUBLING},
    ],
)
def test_a_schema_cannot_make_the_check_hang(monkeypatch, schema):
    monkeypatch.setattr(validation, "PATIENCE_SECONDS", 1)
    with pytest.raises(InvalidInput, match=r"^Checking this answer takes over 1 s.*still open"):
        checked_content(question(schema=schema), "accept", {"code": "a" * 60 + "!"})
