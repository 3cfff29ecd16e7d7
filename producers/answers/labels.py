"""What people call each type of question, and each action that answers it."""

from dataclasses import dataclass

KINDS = {
    "form": "Form",
    "url": "Link",
    "approval": "Approval",
    "reconcile": "Unknown outcome",
    "interrupt": "Question",
    "consent": "Consent",
}


@dataclass(frozen=True)
class Choice:
    label: str
    meaning: str = ""


_CHOICES = {
    ("approval", "accept"): Choice("Approve"),
    ("approval", "decline"): Choice("Decline", "The tool does not run. The agent is told so."),
    ("approval", "respond"): Choice(
        "Reply instead", "The tool does not run. The agent gets your message as its result."
    ),
    ("form", "accept"): Choice("Send"),
    ("form", "cancel"): Choice("Dismiss"),
    ("url", "accept"): Choice("Continue"),
    ("url", "cancel"): Choice("Dismiss"),
    ("interrupt", "accept"): Choice("Continue"),
    ("reconcile", "done"): Choice("It happened", "The job continues, and nothing is sent again."),
    ("reconcile", "retry"): Choice(
        "Send it again",
        "The call is sent once more. If the first did get through, its effect may happen twice.",
    ),
    ("reconcile", "fail"): Choice(
        "Stop the job", "The operation fails. Nothing is sent again, and nothing is undone."
    ),
}


def kind(request_type: str) -> str:
    return KINDS.get(request_type, request_type)


def choice(request_type: str, action: str) -> Choice:
    return _CHOICES.get((request_type, action), Choice(action.capitalize()))
