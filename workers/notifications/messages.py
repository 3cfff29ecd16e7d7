"""What a person is told of a question."""

import re
from dataclasses import dataclass

from holdover.records import Question

# Nothing from a job goes into the title, which becomes a mail's header.
TITLE = "A job is waiting for an answer"
_NEEDS = {
    "approval": "needs an approval",
    "reconcile": "needs somebody to find out whether a call had its effect",
    "consent": "needs its user's consent",
}
_LONGEST_TEXT = 500
_MARKUP = re.compile(r"[@<>\[\]*`~|#\\]|[:&](?=\S)|(?<!\w)_|_(?!\w)")
_TO_FULL_WIDTH = 0xFEE0


@dataclass(frozen=True)
class Message:
    link: str
    # The summary holds only words from Holdover and the config, so it is safe to render.
    summary: str
    # This holds untrusted text from users, models and tools, on one line.
    quoted: str

    def text(self, *, may_be_rendered: bool) -> str:
        """The message's text, with markup defused.

        Some chat services find markup and mentions even in what Apprise sends as plain text.
        """
        quoted = _MARKUP.sub(_look_alike, self.quoted) if may_be_rendered else self.quoted
        return f"{self.summary}\n\n{quoted}".rstrip()


def about(question: Question, public_address: str, *, include_text: bool) -> Message:
    needs = _NEEDS.get(question.request_type, "has a question")
    quoted = ""
    if include_text:
        whose = f" for {question.user}" if question.user else ""
        quoted = _one_line(f"The job{whose} asks: {question.message}")
    link = f"{public_address}/questions/{question.question_id}"
    return Message(link, f"The agent {question.agent} {needs}.", quoted)


def _one_line(text: str) -> str:
    shown = "".join(each if each.isprintable() else " " for each in text[:_LONGEST_TEXT])
    return " ".join(shown.split()) + ("…" if len(text) > _LONGEST_TEXT else "")


def _look_alike(markup: re.Match[str]) -> str:
    return chr(ord(markup[0]) + _TO_FULL_WIDTH)
