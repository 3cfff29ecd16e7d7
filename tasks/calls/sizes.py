"""The limit on a result's size."""

import json
from typing import Any

from holdover.ledger.calls.records import Outcome, Response, text_result

MOST_RESULT_BYTES = 32 * 2**20


def too_large(*, is_error: bool) -> dict[str, Any]:
    """The result that is recorded, and shown to the model, in place of one that is too large."""
    text = (
        f"The tool ran{' and reported an error' if is_error else ''}, but its result was too large "
        f"to keep (over {MOST_RESULT_BYTES // 2**20} MiB). Do not repeat this call: "
        "whatever it does has been done."
    )
    return text_result(text, is_error=is_error)


def fits(result: dict[str, Any]) -> bool:
    text = json.dumps(result, ensure_ascii=False, separators=(",", ":"))
    return len(text.encode(errors="replace")) <= MOST_RESULT_BYTES


def within_limit(response: Response) -> Response:
    """Replaces a result that is too large.

    Only a server in this process needs it, as a remote server's result is cut short as it arrives.
    """
    if response.outcome is not Outcome.RESULT or fits(response.body):
        return response
    return Response(Outcome.RESULT, too_large(is_error=bool(response.body.get("isError"))))
