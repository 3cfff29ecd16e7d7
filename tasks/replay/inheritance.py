"""Matches a fork's calls with those of the steps that it has abandoned."""

import json
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from holdover.errors import shortened
from holdover.ledger.calls.records import CallRecord, Outcome
from holdover.ledger.execution.abandoned import Abandoned, AbandonedCall

_MOST_SHOWN = 3
_LONGEST_QUOTE = 500


class Inheritance:
    """The abandoned calls that a fork can still inherit. Any thread may use it."""

    def __init__(self, abandoned: Abandoned, own_calls: Iterable[CallRecord] = ()) -> None:
        self.abandoned = abandoned
        self._lock = threading.Lock()
        self._by_tool = defaultdict[str, list[AbandonedCall]](list)
        for each in abandoned.calls:
            self._by_tool[each.call.name].append(each)
        # For each call that has been inherited, whether its result came with it.
        self._taken = {call.sent_as: call.result is not None for call in own_calls if call.origin}

    def take(
        self, call: CallRecord, is_read: bool, is_reusable: Callable[[CallRecord], bool]
    ) -> AbandonedCall | None:
        """The first identical call that has not been inherited yet."""
        if is_read and self.abandoned.fork and self.abandoned.fork.fresh_reads:
            return None
        with self._lock:
            for each in self._by_tool.get(call.name, ()):
                earlier = each.call
                is_free = earlier.sent_as not in self._taken and not any(
                    map(self._taken.get, each.within)
                )
                fits = is_free and _is_identical(call, earlier) and _counts(earlier, is_read)
                if fits and is_reusable(earlier):
                    self._taken[earlier.sent_as] = earlier.result is not None
                    return each
        return None

    def caution(self, call: CallRecord, *, is_local: bool) -> str:
        """Why a call with an effect, which has inherited nothing, needs approval.

        Empty if it needs none.
        """
        # A later job may well mean to do a thing again, so only a person can tell.
        twins = (each for each in self.abandoned.older_calls if _is_identical(call, each.call))
        effects = [
            each for each in (*self._by_tool.get(call.name, ()), *twins) if each.call.may_have_run
        ]
        if effects:
            lead = "It has been called in steps that a fork left behind, and that stays done."
            return described(lead, [(each.operation_id, each.call) for each in effects])
        if original := self.abandoned.original_in_doubt:
            return f"This thread is a copy, and its original may also make this call: {original}."
        if is_local and self.abandoned.is_from_first_release:
            return "It may have run before this fork, under a release that kept no record of it."
        return ""


def _is_identical(call: CallRecord, earlier: CallRecord) -> bool:
    """Whether the calls are equal, either as they were asked for or as a person edited them."""
    if call.name != earlier.name:
        return False
    if call.place.asked_for == earlier.place.asked_for != "":
        return True
    return call.arguments == earlier.arguments and _json(call) == _json(earlier)


def _counts(earlier: CallRecord, is_read: bool) -> bool:
    """Whether the call is worth inheriting. A refused call or an unanswered read is made again."""
    if is_read:
        return earlier.result is not None and not earlier.result.get("is_passing")
    # This holds even if the tool was wrongly marked read-only at the time.
    return earlier.may_have_run


def _json(call: CallRecord) -> str:
    """The arguments as JSON, which tells 1 from True where Python does not."""
    return json.dumps(call.arguments, sort_keys=True, ensure_ascii=False)


def described(lead: str, earlier: Sequence[tuple[str, CallRecord]]) -> str:
    """Tells an approver of earlier calls, each of which comes with the ID of its operation."""
    shown = [_line_for(*each) for each in earlier[:_MOST_SHOWN]]
    more = [f"And {len(earlier) - _MOST_SHOWN:,} more."] * (len(earlier) > _MOST_SHOWN)
    return "\n".join([lead, *shown, *more])


def _line_for(operation_id: str, call: CallRecord) -> str:
    last = call.delivered[-1]
    outcome = "Its outcome is unknown." if call.is_unknown else "It was begun, and did not finish."
    if result := last.response if last.outcome is Outcome.SET_ASIDE else call.result:
        text = " ".join(filter(None, (each.get("text") for each in result.get("content", []))))
        verb = "failed with" if result.get("isError") else "returned"
        outcome = f"It {verb}: {shortened(text, _LONGEST_QUOTE)}"
    sender = call.origin.operation_id if call.origin else operation_id
    when = f"{call.delivered[0].sent_at:%Y-%m-%d %H:%M} UTC"
    return f"By {sender} at {when}, with {shortened(_json(call), _LONGEST_QUOTE)}. {outcome}"
