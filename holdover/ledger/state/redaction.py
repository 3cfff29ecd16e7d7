"""Records as they are shown to someone who must not see the values of `${...}`.

Names and IDs stay as they are, because programs find things by them.
"""

from dataclasses import replace

from holdover.config.environment import Environment
from holdover.records import Event, Failure, Operation, Question, Result

_NAMING = {"status", "outcome", "request_type", "action", "tool", "user", "by", "into"}


def of_operation(operation: Operation, environment: Environment) -> Operation:
    redact = environment.redact_within
    result, error, delay = operation.result, operation.error, operation.delay
    return replace(
        operation,
        result=result and Result(redact(result.text), redact(result.output)),
        error=error and Failure(redact(error.message), redact(error.traceback)),
        delay=delay and replace(delay, error=redact(delay.error)),
        questions=[of_question(each, environment) for each in operation.questions],
        unknown_calls=[
            replace(each, arguments=redact(each.arguments)) for each in operation.unknown_calls
        ],
        waiting_for=[replace(each, name=redact(each.name)) for each in operation.waiting_for],
    )


def of_question(question: Question, environment: Environment) -> Question:
    """The `url` stays whole, since the question cannot be answered without visiting it."""
    redact = environment.redact_within
    return replace(
        question,
        message=redact(question.message),
        arguments=redact(question.arguments),
        schema=redact(question.schema),
        action_schemas={action: redact(each) for action, each in question.action_schemas.items()},
    )


def of_event(event: Event, environment: Environment) -> Event:
    data = {
        key: value if key in _NAMING or key.endswith("_id") else environment.redact_within(value)
        for key, value in event.data.items()
    }
    return replace(event, data=data)
