"""Forms for generated schemas and values, as Chromium really sends them."""

import copy
import json
import random
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import parse_qs

import pytest

from holdover.producers.web.inbox import wording
from holdover.producers.web.inbox.forms import ActionForm
from holdover.producers.web.pages import templates
from holdover.records import Question
from tests.producers.web.inbox import chromium

pytestmark = pytest.mark.skipif(not chromium.executable(), reason=chromium.MISSING)

PAGE = templates.from_string("""{% from "_controls.html" import fields %}
<meta charset="utf-8"><form method="post">{{ fields(form, form.controls, "q", wording) }}
<button>Send</button></form>""")
ORDINARY = ["a", "007", " ", "\t", "\n", "\xa0", "\u2764\ufe0f", "\u200b", "é", "null", '"']
ORDINARY += ["&amp;", "</textarea>", "\U0001f469\u200d\U0001f4bb", "%41+", "word " * 9]
UNFIT = ["\0", "\r ", "\x85", "\u202e", "\ud800"]
LETTERS = ["a", "b", "c", "d", "e", "f"]


@dataclass
class Leaf:
    schema: dict
    value: object
    # What a person does to its control, and the value that they mean by that.
    edit: object
    edited: object


def text(rng, pieces=ORDINARY):
    return "".join(rng.choices(pieces, k=rng.randrange(5)))


def typing(words):
    return lambda page, name: page.locator(f"[name='{name}']").fill(words)


def choosing(title):
    def choose(page, name):
        if (menu := page.locator(f"select[name='{name}']")).count():
            menu.select_option(label=title)
        else:
            page.locator(f"label:has([name='{name}'])").get_by_text(title, exact=True).click()

    return choose


def leaf(rng):
    new, letters = f"{text(rng)}!", rng.sample(LETTERS, rng.randrange(2, 7))
    string, ticked = {"type": "string"}, rng.sample(letters[1:], rng.randrange(len(letters)))
    crlf = f"x\n{text(rng)}".replace("\n", "\r\n")
    number = rng.choice([0, -1.5, 1.0, 2**70 + 1, 1e-9])
    made = rng.choice(
        [
            Leaf(string, text(rng), typing(new), new),
            Leaf(string, crlf, typing(new), new.replace("\n", "\r\n")),
            Leaf(string, text(rng) + rng.choice(UNFIT), typing(json.dumps(new)), new),
            Leaf({}, text(rng), typing(new), new),
            Leaf(string | {"format": "date"}, "2027-01-31", typing("2028-02-29"), "2028-02-29"),
            Leaf({"type": "number"}, number, typing("7"), 7),
            Leaf({"type": "boolean"}, False, choosing("Yes"), True),
            Leaf({"enum": letters}, letters[1], choosing(letters[0]), letters[0]),
            Leaf({"type": "array"}, [text(rng, ORDINARY + UNFIT), None], typing("[1]"), [1]),
            Leaf({"type": "array", "items": {"enum": letters}}, ticked, choosing(letters[0]), None),
        ]
    )
    is_typed = made.schema.get("type") in ("string", "number")
    if made.edited is None:  # Unticking the first must keep the order of the rest.
        made.value, made.edited = [letters[0], *ticked], ticked
    elif made.schema and rng.random() < 0.4:
        made.schema = {"anyOf": [made.schema, {"type": "null"}]}
        if rng.random() < 0.5 and (made.value in ("", False, "2027-01-31") or not is_typed):
            made.value = None
        elif is_typed and made.value != "":
            made.edit, made.edited = typing(""), None
    elif made.schema == string and made.value and rng.random() < 0.3:
        made.edit, made.edited = typing(""), ""
    return made


def record(rng, leaves, path=(), key="accept"):
    """An object's schema and value. `leaves` gains each field's path, control and leaf."""
    fields, value = {}, {}
    for at in range(rng.randrange(2, 5)):
        name = f"{at}{text(rng)}"
        if len(path) < 2 and rng.random() < 0.25:
            fields[name], value[name] = record(rng, leaves, (*path, name), f"{key}-{at}")
        else:
            leaves.append(((*path, name), f"{key}-{at}", made := leaf(rng)))
            fields[name], value[name] = made.schema, made.value
    required = [name for name in fields if rng.random() < 0.5]
    return {"type": "object", "properties": fields, "required": required}, value


def question_about(kind, schema, value):
    """A form begins at its defaults, and an approval at its arguments."""
    if kind == "form":
        fields = {
            name: own | {"default": value[name]} for name, own in schema["properties"].items()
        }
        schema = schema | {"properties": fields}
    now = datetime.now(UTC)
    return Question("q", "op", kind, "", schema, None, "t", value, ["accept"], [], None, now, None)


@pytest.fixture(scope="module")
def page():
    with chromium.launched() as browser:
        yield browser.new_page(java_script_enabled=False)


def open_form(page, question):
    html = PAGE.render(form=ActionForm(question, "accept", {}), wording=wording)

    def serve(route):  # After a 204, the browser keeps the form as it is.
        status = 200 if route.request.method == "GET" else 204
        route.fulfill(status=status, content_type="text/html", body=html.encode(errors="replace"))

    page.unroute_all()
    page.route("**", serve)
    page.goto("http://127.0.0.1/")


def meant(page, question):
    """The whole value that the tool gets, if the form is sent now."""
    with page.expect_response("**") as sent:
        page.locator("button").dispatch_event("click")
    submission = parse_qs(sent.value.request.post_data or "", keep_blank_values=True)
    form = ActionForm(question, "accept", submission)
    if form.edits_arguments:
        return question.arguments | form.content()
    # An optional field whose default is null may be left out.
    unset = {name: None for name, value in question.arguments.items() if value is None}
    return unset | form.content()


def spelled(value):
    """As JSON, because to Python 1 equals 1.0 and True."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("kind", ["approval", "form"])
def test_untouched_a_form_sends_its_value_and_an_edit_changes_only_its_field(page, kind):
    for seed in range(10):
        rng, leaves = random.Random(f"{kind}{seed}"), []
        schema, value = record(rng, leaves)
        question, expected = question_about(kind, schema, value), copy.deepcopy(value)
        open_form(page, question)
        assert spelled(meant(page, question)) == spelled(expected), seed
        for path, name, made in rng.sample(leaves, min(len(leaves), 5)):
            made.edit(page, name)
            within = expected
            for step in path[:-1]:
                within = within[step]
            within[path[-1]] = made.edited
            assert spelled(meant(page, question)) == spelled(expected), (seed, made)
