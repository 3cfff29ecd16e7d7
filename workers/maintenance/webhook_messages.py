"""What a webhook is sent, signed by the Standard Webhooks scheme."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from standardwebhooks import Webhook

from holdover.ledger.outbox import Delivery
from holdover.ledger.questions.answers import may_answer
from holdover.records import EventKind, to_json

_LONGEST_TEXT = 2000


def body(delivery: Delivery, public_address: str, *, include_text: bool) -> bytes:
    """Builds the payload.

    By default it holds only names and links, because a receiver is often a chat room in which not
    everyone may see the job.
    """
    event, question = delivery.event, delivery.question
    data: dict[str, Any] = {
        "operation_id": event.operation_id,
        "event_number": event.number,
        "agent": delivery.agent,
        "user": delivery.user,
    }
    if question:
        people = dict.fromkeys([delivery.user, *question.approvers])
        kind = "asked"
        data |= {
            "question_id": question.question_id,
            "request_type": question.request_type,
            "tool": question.tool,
            "answerers": [
                user for user in people if user and may_answer(question, delivery.user, user)
            ],
            "expires_at": to_json(question.expires_at),
            "link": f"{public_address}/questions/{question.question_id}",
        }
    else:
        kind = "failed" if event.kind == EventKind.EXPIRED else event.data["status"]
        data |= {
            "status": event.data["status"],
            "link": f"{public_address}/operation?id={quote(event.operation_id, safe='')}",
        }
    if event.kind == EventKind.SUSPENDED:
        data["waiting_for"] = sorted({each["kind"] for each in event.data["waiting_for"]})
    if include_text:
        data["text"] = (delivery.result_text or event.data.get("message", ""))[:_LONGEST_TEXT]
    message = {"type": f"operation.{kind}", "timestamp": to_json(event.at), "data": data}
    return json.dumps(message, separators=(",", ":")).encode()


def headers(delivery_id: str, sent_at: int, body: bytes, keys: Sequence[bytes]) -> dict[str, str]:
    at = datetime.fromtimestamp(sent_at, UTC)
    signatures = (Webhook(key).sign(delivery_id, at, body) for key in keys)
    return {
        "content-type": "application/json",
        "webhook-id": delivery_id,
        "webhook-timestamp": str(sent_at),
        "webhook-signature": " ".join(signatures),
    }
