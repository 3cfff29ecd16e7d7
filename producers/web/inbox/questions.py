"""The open questions, one question, and its answer."""

import contextlib
from dataclasses import asdict, astuple, dataclass
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.responses import RedirectResponse

from holdover.digest import digest
from holdover.errors import Conflict, Forbidden, InvalidInput, NotFound
from holdover.ledger.questions import inbox as ledger
from holdover.producers.web import path_names  # noqa: F401 - it registers `{id:name}`.
from holdover.producers.web.auth.login import is_from_our_page
from holdover.producers.web.inbox import cards, wording
from holdover.producers.web.inbox.cards import Card
from holdover.producers.web.inbox.forms import Submission
from holdover.producers.web.pages import live_page, page, require_csrf
from holdover.producers.web.site import Caller, TheCaller

router = APIRouter(include_in_schema=False)

PAGE = 25

# PostgreSQL takes no NUL.
_Text = Annotated[str, Query(max_length=500, pattern=r"^[^\x00]*$")]


@dataclass(frozen=True)
class Place:
    """Where in the inbox the person is. Links and forms carry it, so an answer leads back there."""

    q: _Text = ""
    type: _Text = ""
    agent: _Text = ""
    user: _Text = ""
    after: _Text = ""

    @property
    def filters(self) -> ledger.Filters:
        return ledger.Filters(self.q.strip(), self.type, self.agent, self.user.strip())

    @property
    def is_filtered(self) -> bool:
        return self.filters != ledger.Filters()

    def url(self, path: str, **changes: str | None) -> str:
        query = urlencode({key: each for key, each in (asdict(self) | changes).items() if each})
        return f"{path}?{query}" if query else path


ThePlace = Annotated[Place, Depends()]


async def _submission(request: Request) -> Submission:
    form = await request.form()
    return {key: [str(value) for value in form.getlist(key)] for key in form}


async def _is_from_an_earlier_session(request: Request, caller: TheCaller) -> bool:
    """Whether the form's CSRF token is from an earlier login.

    Raises if another site sent the form.
    """
    try:
        await require_csrf(caller, str((await request.form()).get("csrf", "")))
    except Forbidden:
        if not is_from_our_page(request):
            raise
        return True
    return False


@router.get("/")
def inbox(request: Request, caller: TheCaller, place: ThePlace, answered: str = "") -> Response:
    read, user = caller.site.database.read, caller.acting_for()
    found = read(ledger.page, user, place.filters, place.after or None, PAGE)
    return live_page(
        request,
        "inbox.html",
        digest(astuple(found)),
        # These are lazy, because most requests only ask whether the page has changed.
        cards=lambda: _cards(caller, found, answered),
        agents=lambda: read(ledger.agents_asking, user),
        # A cursor past the last question gives the last page, and refreshes must stay on that page.
        address=place.url(caller.site.home, after=found.after),
        found=found,
        place=place,
        wording=wording,
    )


@router.get("/questions/{question_id:name}")
def show(question_id: str, request: Request, caller: TheCaller, place: ThePlace) -> Response:
    return _card_page(request, caller, place, cards.whole(caller, cards.find(caller, question_id)))


@router.post("/questions/{question_id:name}")
def answer(
    question_id: str,
    request: Request,
    caller: TheCaller,
    place: ThePlace,
    is_stale: Annotated[bool, Depends(_is_from_an_earlier_session)],
    submission: Annotated[Submission, Depends(_submission)],
) -> Response:
    listed = cards.find(caller, question_id)
    card = cards.whole(caller, listed, submission)
    if is_stale:
        card.problems.append("You logged in again, so nothing was sent. Check and resend it.")
        return _card_page(request, caller, place, card, 403)
    is_taken = False
    with contextlib.suppress(Conflict):
        is_taken = _send(caller, card, submission.get("action", [""])[0])
    now = cards.whole(caller, listed, submission)
    if now.closure is None:
        return _card_page(request, caller, place, card, 422)
    # The ledger also accepts an answer that equals someone else's, so the answerer is checked.
    if is_taken and now.was_answered_by(caller):
        back = place.url(caller.site.home, answered=question_id)
        return RedirectResponse(f"{back}#{question_id}", 303)
    if successor := now.closure.successor:
        now = cards.whole(caller, cards.find(caller, successor), submission)
        now.problems.append(
            "Nothing was sent, as the question had expired. Here is its renewal, with your text."
        )
    else:
        now.problems.append("Your answer was not taken, as the question was no longer open.")
    return _card_page(request, caller, place, now, 409)


def _send(caller: Caller, card: Card, action: str) -> bool:
    """Sends the answer. If it is invalid, notes the problems on the card and returns False."""
    form = card.forms.get(action)
    try:
        if form is None:
            raise InvalidInput("Choose one of the buttons.")
        question_id = card.question.question_id
        caller.client.answer(question_id, action, form.content(), user=caller.acting_for())
    except InvalidInput as error:
        card.problems.extend(form.note(error.fields) if form else [])
        if form and form.errors:
            card.problems.insert(0, "Nothing was sent. Fix the marked fields.")
        elif not card.problems:
            card.problems.append(str(error))
        return False
    return True


def _card_page(
    request: Request, caller: Caller, place: Place, card: Card, status: int = 200
) -> Response:
    card = cards.with_conversation(caller, card)
    return page(
        request, "question.html", status_code=status, card=card, place=place, wording=wording
    )


def _cards(caller: Caller, found: ledger.Page, answered: str) -> list[Card]:
    """The page's cards. After an answer all are compact, so a double click hits no button."""
    listed = caller.site.database.read(ledger.listed, found.question_ids, caller.acting_for())
    if len(listed) == 1 and not answered:
        return [cards.with_conversation(caller, cards.whole(caller, listed[0]))]
    placed = {each.position: cards.compact(caller, each) for each in listed}
    if answered:
        with contextlib.suppress(NotFound, Forbidden, InvalidInput, Conflict):
            last = cards.find(caller, answered)
            if (receipt := cards.with_closure(caller, last)).was_answered_by(caller):
                placed[last.position] = receipt
    return [placed[position] for position in sorted(placed)]
