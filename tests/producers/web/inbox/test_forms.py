"""What a submitted form stands for."""

from datetime import UTC, datetime

import pytest

from holdover import InvalidInput
from holdover.producers.web.display import address, marked
from holdover.producers.web.inbox.forms import ActionForm
from holdover.records import Question

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
TAGS = {"type": "array", "items": {"enum": ["a", "b"]}}
PAIR = {"type": "object", "properties": {"a": NUMBER, "b": TEXT}}


def form(own, sent, arguments=None, **more):
    """With the one field `x`. The keys of `sent` follow that of its control."""
    kind = "form" if arguments is None else "approval"
    schema = {"properties": {"x": own}, **more}
    now = datetime.now(UTC)
    question = Question(
        "q", "op", kind, "", schema, None, "t", arguments or {}, ["accept"], [], None, now, None
    )
    return ActionForm(question, "accept", {f"accept-0{key}": sent[key] for key in sent})


@pytest.mark.parametrize(
    ("own", "sent", "content"),
    [
        (TEXT, {"": ["007"]}, {"x": "007"}),
        (TEXT, {"": [""]}, {}),
        (TEXT | {"default": "a"}, {"": ["a"]}, {"x": "a"}),
        (NUMBER, {"": [str(2**70)]}, {"x": 2**70}),
        ({"type": "boolean"}, {"": ["1"]}, {"x": False}),
        ({"type": "boolean"}, {"": [""]}, {}),
        ({"oneOf": [{"const": 1, "title": "One"}, {"const": "1"}]}, {"": ["1"]}, {"x": "1"}),
        (TAGS, {"": ["", "0", "1"]}, {"x": ["a", "b"]}),
        (TAGS | {"default": ["a"]}, {"": [""]}, {"x": []}),
        ({}, {"": ["a\r\nb"]}, {"x": "a\nb"}),
        ({}, {"": ["[1]"], "-json": ["on"]}, {"x": [1]}),
        ({"type": "array"}, {"": ["[1]"]}, {"x": [1]}),
        (PAIR, {"-0": ["2"], "-1": [""]}, {"x": {"a": 2}}),
        (PAIR, {"-0": [""], "-1": [""]}, {}),
    ],
)
def test_a_field_is_read_by_its_schema(own, sent, content):
    assert form(own, sent).content() == content


@pytest.mark.parametrize(
    ("own", "value", "sent", "edits"),
    [
        (TEXT, "a\nb", {"": ["a\r\nb"]}, {}),
        (TEXT, "a", {"": [""]}, {"x": ""}),
        (TEXT, "a\r\nb", {"": ["a\r\nc"]}, {"x": "a\r\nc"}),
        ({"type": ["string", "null"]}, "a", {"": [""]}, {"x": None}),
        (PAIR, {"a": 1, "b": "b"}, {"-0": [""]}, {"x": {"b": "b"}}),
        (PAIR | {"type": ["object", "null"]}, {"b": "b"}, {"-none": ["on"]}, {"x": None}),
        (PAIR | {"type": ["object", "null"]}, None, {"-0": ["2"]}, {"x": {"a": 2}}),
        (NUMBER, "10", {"": ['"10"']}, {}),
        (TAGS, ["a"], {"": [""]}, {"x": []}),
        (PAIR, {"a": 1, "b": "\0", "c": 3}, {"-0": ["2"]}, {"x": {"a": 2, "b": "\0", "c": 3}}),
    ],
)
def test_an_edit_changes_only_what_was_touched(own, value, sent, edits):
    assert form(own, sent, {"x": value}).content() == edits


@pytest.mark.parametrize(
    ("own", "text", "arguments"),
    [
        (NUMBER, "ten", None),
        (TAGS, "7", None),
        ({"type": "array"}, "[", None),
        (NUMBER, "", {"x": 1}),
        (NUMBER | {"default": 1}, "", None),
        (TEXT | {"format": "date", "default": "2027-01-31"}, "", None),
    ],
)
def test_text_that_cannot_be_read_is_refused_at_its_control(own, text, arguments):
    refused = form(own, {"": [text]}, arguments)
    with pytest.raises(InvalidInput):
        refused.content()
    assert list(refused.errors) == ["accept-0"]


@pytest.mark.parametrize(("own", "value"), [(TAGS, []), ({"type": ["integer", "null"]}, None)])
def test_a_required_field_may_be_left_empty_if_its_schema_has_a_nothing(own, value):
    assert form(own, {"": [""]}, required=["x"]).content() == {"x": value}


def test_a_default_is_not_filled_in_where_it_would_not_be_sent():
    optional = form({"type": "object", "properties": {"a": NUMBER | {"default": 3}}}, {})
    assert optional.content() == {}
    assert optional.controls[0].children[0].texts == [""]


def test_a_schema_that_refers_to_itself_gives_a_small_form():
    def size(control):
        return 1 + sum(map(size, control.children))

    node = {"type": "object", "properties": {f"p{n}": {"$ref": "#/$defs/n"} for n in range(50)}}
    assert 50 < size(form(node, {}, **{"$defs": {"n": node}}).root) < 250


@pytest.mark.parametrize(
    ("url", "host", "warnings"),
    [
        ("https://a.example:8443/x@y?z", "a.example", 0),
        ("https://bank.example@b.example/", "b.example", 1),
        ("http://b\u0430nk.example", "b\u0430nk.example", 2),
    ],
)
def test_the_host_is_the_one_that_a_browser_would_visit(url, host, warnings):
    assert (address(url).host, len(address(url).warnings)) == (host, warnings)


@pytest.mark.parametrize(
    "url",
    [
        "javascript:alert(1)",
        "//a.example",
        "https:///a",
        "https://a\\@b",
        "https://a\t.b",
        "data:,",
    ],
)
def test_any_other_address_is_no_link(url):
    assert address(url) is None


@pytest.mark.parametrize("character", "\u202e\u200b\u200d\xa0\u3164\U000e0041\0\r")
def test_a_hidden_character_is_named(character):
    shown = marked(f"a{character}<")
    assert character not in shown
    assert shown.endswith(f"U+{ord(character):04X}</mark>&lt;")
