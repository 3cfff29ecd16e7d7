"""Labels, and what is done to all the operations that they select."""

import csv
import io
import json

import pytest

from holdover import InvalidInput

MONDAY = {"batch": "monday"}


def names(operations):
    return [each.operation_id for each in operations]


@pytest.mark.parametrize(
    "labels",
    [
        "a=b",
        {"a=b": "c"},
        {"a": ""},
        {"a": 1},
        {"a": "x\ny"},
        {"a": "1", "A": "2"},
        {str(n): "x" for n in range(51)},
    ],
)
def test_bad_labels_are_refused(fake_worker, labels):
    with pytest.raises(InvalidInput):
        fake_worker.submit(labels=labels)


@pytest.mark.parametrize(
    "text",
    [
        "operation_id,agent,prompt,label.team,label.batch\na,clerk,Hi,7,\nb,clerk,Hi,,own",
        "Operation ID;Agent;Prompt; Label.Team ;LABELS: batch;label\n"
        "a;clerk;Hi; 7 ;;x\nb;clerk;Hi;;own;y",
        '{"operation_id": "a", "agent": "clerk", "prompt": "Hi", "label.team": 7}\n'
        '{"operation_id": "b", "agent": "clerk", "prompt": "Hi", "labels": {"Batch": "own"}}',
    ],
)
def test_a_files_labels_join_those_of_the_command(run, fake_worker, folder, text):
    (folder / "jobs.txt").write_text(text)
    assert run("submit", "--file", "jobs.txt", "--label", "batch=monday").code == 0
    labels = [each.labels for each in fake_worker.client.export()]
    assert labels == [{"batch": "monday", "team": "7"}, {"batch": "own"}]


def test_many_are_changed_only_once_that_is_confirmed(run, fake_worker, on_terminal):
    for name in "abc":
        fake_worker.submit(name, labels=MONDAY if name != "c" else None)
        fake_worker.fail(operation_id=name)
    assert "holds 2 operations to retry" in run("retry", "--label", "batch=monday").refusal
    assert run("retry").code == run("retry", "a", "--agent", "clerk").code == 2
    assert "failed or expired" in run("retry", "--status", "completed", "--yes").refusal
    terminal = on_terminal("retry", "--label", "batch=monday")
    terminal.expect("holds 2 operations")
    terminal.press("y\n")
    assert terminal.wait() == 0
    assert names(fake_worker.client.list(status="queued")) == ["b", "a"]
    assert run("cancel", "--agent", "clerk", "--yes").out == "Cancelled 2 of 2 operations.\n"


def test_a_spreadsheet_takes_no_exported_cell_for_a_formula(run, fake_worker):
    texts = {
        "=1+1": "'=1+1",
        " @SUM(A1)": "' @SUM(A1)",
        "-2+cmd|x": "'-2+cmd|x",
        "a;=HYPERLINK(1)\n+cmd|x": "a;'=HYPERLINK(1)\n'+cmd|x",
        'Say "é"\n- one\n===\n': 'Say "é"\n- one\n===\n',
        "\ud800": "\\ud800",
    }
    for number, text in enumerate(texts):
        fake_worker.submit(f"+{number}", labels={"who": "=y"})
        fake_worker.complete(text, f"+{number}")
    rows = list(csv.DictReader(io.StringIO(run("export").out, newline="")))
    assert [row["text"] for row in rows] == [*texts.values()]
    assert (rows[0]["operation_id"], rows[0]["label.who"], rows[0]["status"]) == (
        "'+0",
        "'=y",
        "completed",
    )
    lines = run("export", "--format", "jsonl").out.splitlines()
    assert [json.loads(line)["result"]["text"] for line in lines] == [*texts]
