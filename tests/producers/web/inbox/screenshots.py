"""Pictures of the pages, with sample data.

python -m tests.producers.web.inbox.screenshots         the README's two, into docs/images/
python -m tests.producers.web.inbox.screenshots FOLDER  every page, wide and narrow, light and dark
"""

import contextlib
import itertools
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import expect

from tests.ledger.driver import ask
from tests.producers.web.inbox import chromium, sample_job
from tests.producers.web.served import serving
from tests.support.project import ROOT

AGENTS = {"clerk": {"factory": f"{sample_job.__name__}:graph"}}
REFUND = {"order": "A-1042", "amount_eur": 184}
APPROVAL = ask(
    "refund",
    "approval",
    message="Run shop__refund?",
    tool="shop__refund",
    arguments=REFUND,
    schema={
        "properties": {"order": {"type": "string"}, "amount_eur": {"type": "number"}},
        "required": list(REFUND),
    },
)
DELIVERY = ask(
    "delivery",
    message="When should the replacement be delivered?",
    tool="shop__book_delivery",
    arguments={"order": "A-1057"},
    schema={
        "properties": {
            "day": {"type": "string", "format": "date"},
            "time_of_day": {"enum": ["am", "pm"], "enumNames": ["Morning", "Afternoon"]},
        },
        "required": ["day", "time_of_day"],
    },
)
MAIL = ask(
    "mail",
    "approval",
    message="Run mail__send?",
    tool="mail__send",
    arguments={
        "to": "bo@example.com",
        "text": "Dear Bo,\r\n\r\nWe have refunded 92\xa0EUR. Sorry for the trouble \u2764\ufe0f",
        "cc": None,
    },
    schema={
        "properties": {
            "to": {"type": "string", "format": "email"},
            "text": {"type": "string"},
            "cc": {"type": ["string", "null"]},
        },
        "required": ["to", "text"],
    },
)
WORDS = {"properties": {"message": {"type": "string"}}, "required": ["message"]}
REPLY = replace(
    ask("call", "approval", message="Can you do Tuesday?", action_schemas={"respond": WORDS}),
    actions=["respond"],
)
TRIP = {
    "type": "object",
    "properties": {
        "seats": {"type": "integer", "minimum": 1},
        "extras": {"type": "array", "items": {"enum": ["Meal", "Luggage", "Lounge"]}},
        "flexible": {"type": "boolean"},
        "city": {"enum": ["Oslo", "Rome", "Riga", "Bern", "Graz"]},
        "stops": {"type": "array"},
    },
    "required": ["seats"],
}
VALUE = {"properties": {"value": TRIP}, "required": ["value"]}
OTHERS = [
    ask("url", "url", message="Confirm the payment", url="https://pay.example.com/c/81?to=shop"),
    ask(
        "doubt",
        "reconcile",
        message="Did shop__charge have its effect? It was sent at 2027-01-04 09:12:40 UTC as "
        "call c_51d0. Its worker was lost before a response came.",
        tool="shop__charge",
        arguments={"order": "A-1060", "file": "bill\u202efdp.exe"},
    ),
    replace(
        ask("trip", "interrupt", message="Which trip?", schema=VALUE),
        actions=["accept"],
    ),
    replace(
        ask("consent", "consent", message="Let clerk use shop as you?"),
        actions=[],
        arguments={"server": "shop"},
    ),
]


def open_cards(page, count):
    for opener in page.locator(".opener").all()[:count]:
        opener.click()
    expect(page.locator(".body")).to_have_count(count)
    page.mouse.move(0, 0)


def main(folder):
    with (
        tempfile.TemporaryDirectory() as project,
        contextlib.contextmanager(serving)(Path(project), agents=AGENTS) as served,
        chromium.launched() as browser,
    ):
        timeline, answered = sample_job.run(served.project)
        served.parked(APPROVAL, id="refund:A-1042")
        _, (delivery,) = served.parked(DELIVERY, id="replace:A-1057")
        served.parked(MAIL, id="apologise:A-1038")
        served.parked(REPLY, id="call:A-1061")
        page = browser.new_page(viewport={"width": 880, "height": 600}, locale="en-GB")

        def shoot(path, file):
            if path:
                page.goto(served.url + path)
            page.screenshot(path=file, full_page=True)

        page.goto(served.link("ann"))
        if folder is None:
            open_cards(page, 1)
            shoot(None, ROOT / "docs/images/inbox.png")
            shoot(timeline, ROOT / "docs/images/timeline.png")
            return
        served.parked(*OTHERS, id="trip:88")
        for n in range(112):
            refund = replace(APPROVAL, arguments={"order": f"B-{n}", "amount_eur": 10 + n})
            served.parked(refund, id=f"refund:B-{n}")
        page.goto(served.link("ann", "operator"))
        paths = {
            "inbox": "/",
            "timeline": timeline,
            "waiting": "/operations/refund:A-1042",
            "answered": answered,
            "operations": "/operations",
            "empty": "/operations?status=failed",
            "overview": "/overview",
            "workers": "/workers",
            "login": "/login",
            "error": "/nowhere",
        }
        for width, scheme in itertools.product((880, 375), ("light", "dark")):
            page.set_viewport_size({"width": width, "height": 500})
            page.emulate_media(color_scheme=scheme)
            for name, path in paths.items():
                shoot(path, Path(folder, f"{width}-{scheme}-{name}.png"))
            page.goto(served.url)
            open_cards(page, 8)
            shoot(None, Path(folder, f"{width}-{scheme}-cards.png"))
            page.goto(f"{served.url}/questions/{delivery.question_id}")
            with page.expect_navigation():
                page.get_by_role("button", name="Send").click()
            shoot(None, Path(folder, f"{width}-{scheme}-mistakes.png"))


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else None)
