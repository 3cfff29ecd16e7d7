"""Each schema holds many cases, because each check starts a process."""

from holdover.producers.answers.validation import violations

# A pattern, a text that it takes, and one that it refuses.
CASES = [
    (r"^[\p{L} ]+$", "Zoë Lee", "R2"),
    (r"^\p{Script=Greek}+$", "λόγος", "word"),
    (r"^(?<twice>a)\k<twice>$", "aa", "ab"),
    (r"^\u{1F600}.$", "😀😀", "a😀"),
    (r"^\d+$", "12", "१२"),
    (r"^\w+$", "Zoe", "Zoë"),
    (r"^a$", "a", "a\n"),
    (r"^[^]$", "\n", ""),
    (r"(?<=a+)b", "aab", "b"),
    (r"^[\w-.]\_$", "-_", "é_"),
    (r"^[\p{L}\_]+$", "é_", "{}"),
    (r"\A(?P<word>a)\Z", "a", "AaZ"),
    (r"\Aa\z", "a", "Aaz"),
    (r"^[[:alpha:]]+$", "word", "a]"),
]


def test_patterns_mean_what_they_do_in_javascript():
    schema = {"properties": {pattern: {"pattern": pattern} for pattern, _, _ in CASES}}
    assert violations(schema, {pattern: good for pattern, good, _ in CASES}) == {}
    refused = violations(schema, {pattern: bad for pattern, _, bad in CASES})
    assert refused.keys() == schema["properties"].keys()


def test_names_of_properties_and_the_regex_format_are_read_the_same_way():
    capitals = {"patternProperties": {r"^\p{Lu}": {"type": "integer"}}}
    fields = {
        "typed": capitals,
        "closed": capitals | {"additionalProperties": False},
        "evaluated": {"allOf": [capitals], "unevaluatedProperties": False},
        "named": {"propertyNames": {"pattern": r"^\p{Lu}"}},
        "regex": {"format": "regex"},
    }
    good = {name: {"É": 1} for name in fields} | {"regex": r"(?<a>\p{L})[^]"}
    bad = {name: {"é": 1} for name in fields} | {"typed": {"É": "1"}, "regex": "("}
    assert violations({"properties": fields}, good) == {}
    assert {path.split(".")[0] for path in violations({"properties": fields}, bad)} == set(fields)


def test_an_unreadable_pattern_refuses_nothing_and_the_rest_is_still_checked():
    broken = {"pattern": "("}
    fields = {
        "plain": broken,
        "null": {"pattern": None},
        "negated": {"not": broken},
        "either": {"oneOf": [broken, {"pattern": "["}]},
        "keys": {"patternProperties": {"(": False}, "additionalProperties": False},
        "again": {"$ref": "#"},
        "short": broken | {"maxLength": 0},
    }
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": fields}
    value = dict.fromkeys(fields, "a") | {"keys": {"a": 1}, "again": {"negated": "a"}}
    assert violations(schema, value).keys() == {"short"}
