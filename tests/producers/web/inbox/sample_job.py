"""A real job for the README's picture. It asks on one worker, and goes on on another."""

import contextlib

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

import holdover
from holdover.workers.host import Host

NAME = "refund:A-1038"


class Clerk(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


@holdover.tool(approval=True)
def refund(order: str, amount_eur: int) -> str:
    return f"{amount_eur} EUR went back to the card."


def _reply(text, tokens, **arguments):
    calls = [{"name": "refund", "args": arguments, "id": "1"}] if arguments else []
    usage = {"input_tokens": tokens, "output_tokens": tokens // 17, "total_tokens": tokens}
    return AIMessage(text, tool_calls=calls, usage_metadata=usage)


_REPLIES = [
    _reply("I am sorry. I will refund the order.", 1240, order="A-1038", amount_eur=184),
    _reply("Refunded 92 EUR for the damaged half of order A-1038.", 1810),
]
graph = create_agent(Clerk(messages=iter(_REPLIES)), [refund])


def run(project):
    """Gives the addresses of its page, and of its question's."""
    client = project.client

    def attempt(worker):
        with contextlib.closing(Host(project.config(), worker, 200)) as host:
            host.start()
            host.begin(NAME, "task").result()

    client.submit("clerk", "One of my two lamps came broken.", operation_id=NAME, user="ann")
    attempt("worker-1")
    (question,) = client.status(NAME).questions
    client.answer(question.question_id, "accept", {"amount_eur": 92}, user="ann")
    attempt("worker-2")
    return f"/operations/{NAME}", f"/questions/{question.question_id}"
