"""Prints an operation's state, and the commands for what a person can do next."""

from holdover.config import Config
from holdover.labels import as_texts
from holdover.producers import delay_wording, wait_wording
from holdover.producers.terminal.hints import command_line, quoted
from holdover.producers.terminal.output import Styled, say, say_labelled, styled_status
from holdover.producers.terminal.questions import print_answer_commands, print_question
from holdover.producers.terminal.text import as_json, local_time
from holdover.records import Operation, Status

TONE_COLOURS = {"wait": "yellow", "bad": "red"}


def print_operation(config: Config, operation: Operation, user: str | None = None) -> None:
    say_labelled("Operation", Styled(operation.operation_id, bold=True))
    say_labelled("Status", styled_status(operation.status))
    if why := delay_wording.wording_of(operation):
        line = f"{why.line} {local_time(why.time)}" if why.time else why.line
        say_labelled("Not moving", Styled(f"{line}. {why.detail}".rstrip(), TONE_COLOURS[why.tone]))
    usage = operation.usage
    facts = {
        "Agent": operation.agent,
        "User": operation.user,
        "Thread": operation.thread,
        "Labels": "\n".join(as_texts(operation.labels)),
        "Fork of": operation.forked_from
        and f"{operation.forked_from}, before step {operation.forked_before}",
        "Parent": operation.parent,
        "Worker": operation.worker,
        "Attempts": operation.attempts,
        "Model": usage.model_calls
        and f"calls: {usage.model_calls}, tokens: {usage.input_tokens:,} in, "
        f"{usage.output_tokens:,} out",
        "Submitted": local_time(operation.created_at),
        "Starts": operation.start_at and not operation.attempts and local_time(operation.start_at),
        "Deadline": operation.deadline and local_time(operation.deadline),
        "Changed": local_time(operation.updated_at),
    }
    for label, fact in facts.items():
        if fact:
            say_labelled(label, str(fact))
    print_outcome(config, operation, user)
    if operation.error and operation.error.traceback:
        say_labelled("Traceback", operation.error.traceback)


def print_outcome(config: Config, operation: Operation, user: str | None = None) -> None:
    """Prints the operation's result, its error, or what it waits for."""
    if operation.pruned_at:
        when = local_time(operation.pruned_at)
        say_labelled("Pruned", f"{when}. Its input, outcome and history were deleted.")
        return
    if result := operation.result:
        if result.text:
            say_labelled("Result", result.text)
        if result.output not in (None, {}):
            say_labelled("Output", as_json(result.output))
    if operation.error:
        say_labelled("Error", Styled(operation.error.message, "red"))
    for call in operation.unknown_calls:
        doubt = (
            f"{call.tool} {as_json(call.arguments)} was sent ({call.call_id}). "
            "Unless the tool only reads, it may have had its effect."
        )
        say_labelled("Unknown", Styled(doubt, "yellow"))
    if operation.status in (Status.FAILED, Status.EXPIRED):
        say_labelled("Retry", command_line(config, "retry", operation.operation_id, user=user))
    for wait in wait_wording.wordings_of(operation.waiting_for):
        say_labelled(
            "Waits for", f"{wait.line} {local_time(wait.time)}" if wait.time else wait.line
        )
    if any(wait.kind == "child" for wait in operation.waiting_for):
        children = f"--parent={quoted(operation.operation_id)}"
        say_labelled("Children", f"{command_line(config, 'list', user=user)} {children}")
    for question in operation.questions:
        say()
        print_question(question)
        # Where others must answer, a command in this user's name would only be refused.
        for_others = question.approvers or question.request_type == "reconcile"
        print_answer_commands(config, question, None if for_others else user)


def short_delay(operation: Operation) -> Styled:
    why = delay_wording.wording_of(operation)
    return Styled(why.short, TONE_COLOURS[why.tone]) if why else Styled("-")


def print_change(done: str, operation: Operation) -> None:
    say(f"{done}Operation {operation.operation_id} is ", styled_status(operation.status), ".")
