"""A question as one caller sees it: a line in the inbox, or whole and ready to be answered."""

from dataclasses import dataclass, field, replace

from holdover.digest import digest
from holdover.errors import NotFound
from holdover.ledger.questions import inbox
from holdover.ledger.questions.closures import Closure, closure_of
from holdover.producers.web.inbox import conversation
from holdover.producers.web.inbox.forms import ActionForm, Submission, forms_of
from holdover.producers.web.site import Caller
from holdover.records import Question
from holdover.telemetry.log import log


@dataclass(frozen=True)
class Card:
    question: Question
    # An approver sees the question, and not the operation.
    shows_operation: bool
    # The browser stores unsent edits under this key.
    draft_key: str
    # Only a whole card has buttons, so nothing is accepted from a summary.
    is_whole: bool = False
    closure: Closure | None = None
    forms: dict[str, ActionForm] = field(default_factory=dict)
    turns: list[conversation.Turn] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def was_answered_by(self, caller: Caller) -> bool:
        closure, me = self.closure, (caller.acting_for(), caller.principal.name)
        return closure is not None and (closure.user, closure.by) == me


def compact(caller: Caller, listed: inbox.Listed) -> Card:
    owns = caller.acting_for() in (None, listed.question.user)
    return Card(listed.question, owns, digest(listed.fingerprint, caller.principal.name))


def find(caller: Caller, question_id: str) -> inbox.Listed:
    try:
        caller.client.question(question_id, user=caller.acting_for())
        return caller.site.database.read(inbox.listed, [question_id], caller.acting_for())[0]
    except (NotFound, IndexError):  # The client's error would send people to the command line.
        raise NotFound("There is no such question for you. It may be someone else's.") from None


def with_closure(caller: Caller, listed: inbox.Listed) -> Card:
    closure = caller.site.database.read(
        closure_of, listed.question.question_id, caller.acting_for()
    )
    return replace(compact(caller, listed), closure=closure)


def whole(caller: Caller, listed: inbox.Listed, submission: Submission | None = None) -> Card:
    forms = forms_of(listed.question, submission)
    return replace(with_closure(caller, listed), is_whole=True, forms=forms)


def with_conversation(caller: Caller, card: Card) -> Card:
    if not card.shows_operation:
        return card
    try:
        turns = conversation.leading_to(card.question, caller.client, caller.acting_for())
    except Exception:  # A state that cannot be read must not keep anyone from answering.
        log.exception("The conversation before %s cannot be read.", card.question.question_id)
        return card
    return replace(card, turns=turns)
