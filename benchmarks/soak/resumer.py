"""Gives a person's replies through the Agent Server's API, as resumes of interrupts."""

import json
from http import HTTPStatus
from typing import Any

from benchmarks.soak.api_caller import ApiCaller, Refused
from benchmarks.soak.jobs import Job
from benchmarks.soak.person import Reply
from holdover import Question


class Resumer:
    def __init__(self, api: ApiCaller) -> None:
        self._api = api
        # By question. Kept, so that a late repeat cannot answer the same call's next question.
        self._interrupts: dict[str, str] = {}

    def can_resume(self, job: Job, question: Question) -> bool:
        """False while the thread does not show the question as an interrupt."""
        if question.question_id not in self._interrupts:
            item = json.dumps(question.arguments["item"])
            for each in self._api.send(f"/threads/{job.thread}/state")["interrupts"]:
                value = each["value"]
                is_other = value.get("question_id", question.question_id) != question.question_id
                if item in json.dumps(value) and not is_other:
                    self._interrupts[question.question_id] = each["id"]
        return question.question_id in self._interrupts

    def resume(self, job: Job, question: Question, reply: Reply) -> None:
        resume = {self._interrupts[question.question_id]: _value(question, reply)}
        body = {"assistant_id": job.server, "command": {"resume": resume}}
        try:
            self._api.send(f"/threads/{job.thread}/runs", body)
        except Refused as refusal:
            # The other of two resumes has won. If both lose for ever, the job is found stuck.
            if refusal.status != HTTPStatus.CONFLICT:
                raise


def _value(question: Question, reply: Reply) -> Any:
    action, content = reply
    if question.request_type == "interrupt":
        return content["value"]
    if question.request_type != "approval":
        return {"action": action, "content": content}
    edited = {"name": question.tool, "args": question.arguments | content}
    decision = (
        {"type": "edit", "edited_action": edited} if action == "accept" else {"type": "reject"}
    )
    return {"decisions": [decision]}
