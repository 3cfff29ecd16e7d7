"""The open questions, one question, and its answer."""

from dataclasses import dataclass, field
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from holdover.digest import digest
from holdover.errors import Conflict, Forbidden, InvalidInput, NotFound
from holdover.ledger.questions.closures import Closure, closure_of
from holdover.producers.web import guards  # noqa: F401 - routes need its `name` convertor.
from holdover.producers.web.inbox import wording
from holdover.producers.web.inbox.forms import ActionForm, Submission, forms_of
from holdover.producers.web.pages import live_page, page, require_csrf
from holdover.producers.web.site import Caller, TheCaller
from holdover.records import Question

router = APIRouter(include_in_schema=False)

PAGE = 25


@dataclass(frozen=True)
class Card:
    question: Question
    # An approver sees the question, and not the operation.
    shows_operation: bool
    closure: Closure | None = None
    forms: dict[str, ActionForm] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


async def _submission(request: Request) -> Submission:
    form = await request.form()
    return {key: [str(value) for value in form.getlist(key)] for key in form}


@router.get("/")
def inbox(
    request: Request, caller: TheCaller, after: str | None = None, answered: str | None = None
) -> Response:
    found = caller.client.questions(user=caller.acting_for(), after=after, limit=PAGE + 1)
    return live_page(
        request,
        "inbox.html",
        digest([each.question_id for each in found]),
        # Lazily, as most requests only ask whether anything has changed.
        cards=(Card(each, _owns(caller, each), forms=forms_of(each)) for each in found[:PAGE]),
        count=len(found[:PAGE]),
        next=found[PAGE - 1].question_id if len(found) > PAGE else None,
        answered=_just_answered(caller, answered) if answered else None,
        wording=wording,
    )


@router.get("/questions/{question_id:name}")
def show(question_id: str, request: Request, caller: TheCaller) -> Response:
    return page(request, "question.html", card=_card(caller, question_id), wording=wording)


@router.post("/questions/{question_id:name}", dependencies=[Depends(require_csrf)])
def answer(
    question_id: str,
    request: Request,
    caller: TheCaller,
    submission: Annotated[Submission, Depends(_submission)],
) -> Response:
    card = _card(caller, question_id, submission)
    form = card.forms.get(submission.get("action", [""])[0])
    status = 422
    try:
        if form is None:
            raise InvalidInput("Choose one of the buttons.")
        caller.client.answer(question_id, form.action, form.content(), user=caller.acting_for())
    except InvalidInput as error:
        card.problems.extend(form.note(error.fields) if form else [])
        if form and form.errors:
            card.problems.insert(0, "Nothing was sent. Mend the marked fields.")
        elif not card.problems:
            card.problems.append(str(error))
    except Conflict:
        card, status = _card(caller, question_id), 409
        card.problems.append("Your answer was not taken, as the question was no longer open.")
    else:
        return RedirectResponse(f"/?answered={card.question.question_id}", 303)
    return page(request, "question.html", status_code=status, card=card, wording=wording)


def _card(caller: Caller, question_id: str, submission: Submission | None = None) -> Card:
    try:
        question = caller.client.question(question_id, user=caller.acting_for())
    except NotFound:  # Its own message sends people to the command line.
        raise NotFound("There is no such question for you. It may be someone else's.") from None
    closure = caller.site.database.read(closure_of, question_id)
    return Card(question, _owns(caller, question), closure, forms_of(question, submission))


def _just_answered(caller: Caller, question_id: str) -> Card | None:
    try:
        card = _card(caller, question_id)
    except (NotFound, Forbidden, InvalidInput, Conflict):
        return None
    return card if card.closure and card.closure.how == "answered" else None


def _owns(caller: Caller, question: Question) -> bool:
    return caller.acting_for() in (None, question.user)
