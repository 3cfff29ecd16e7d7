import json
import shlex

import pytest

from holdover import Client
from tests.support.docs import example

CLEAN = 'operation_id,agent,prompt,user\n1,clerk,"Café, then\nhome",ann\n2,other,Tea,\n'
HEADER = "operation_id,agent,prompt\n"
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 tabs": CLEAN.replace(",", "\t").replace("\t then", ", then").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";").replace("; then", ", then")).encode(),
    "title and gaps": ("Jobs for May,,,\n\n" + CLEAN.replace("\n2", "\n,,,\n\n2")).encode(),
    "typed": 'Operation ID, Agent, PROMPT, User\n1 , clerk, "Café, then\nhome", ann\n2,other,Tea',
    "joined": CLEAN.replace("\n2", "\n\ufeffoperation_id,agent,prompt,user\n2"),
    "pandas": ',operation_id,agent,prompt,user\n0,1,clerk,"Café, then\nhome",ann\n1,2,other,Tea,',
    "json lines": '{"operation_id": 1, "agent": "clerk", "prompt": "Café, then\\nhome", '
    '"user": "ann"}\n\n{"operationId": "2", "agent": "other", "prompt": "Tea", "user": null}',
}


@pytest.fixture
def submit(run, fake_worker, folder):
    def submit(content):
        (folder / "jobs").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run("submit", "--file", "jobs", "--json")

    return submit


@pytest.mark.parametrize("form", SAVED)
def test_a_file_is_the_same_jobs_however_it_was_saved(submit, fake_worker, form):
    assert submit(SAVED[form]).json == {"new": 2, "existing": 0}
    assert submit(CLEAN).json == {"new": 0, "existing": 2}
    assert fake_worker.claim("1").input["messages"][0]["content"] == "Café, then\nhome"


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (CLEAN + "3,clerc,Hi,\n", 5, "Did you mean 'clerk'"),
        (CLEAN + ",clerk,Hi,\n", 5, "no operation_id"),
        (CLEAN + "3,,Hi,\n", 5, "no agent"),
        (CLEAN + "2,other,Coffee,\n", 5, "An earlier job"),
        (CLEAN + "old,clerk,Other,\n", 5, "'old' exists"),
        (CLEAN.encode("cp1252"), 2, "UTF-8"),
        (HEADER + "1,clerk,Hi, you\n", 2, "double quotes"),
        (CLEAN + "3,clerk,Hi, you,\n", 5, "double quotes"),
        (CLEAN + "3,clerk,Order 2 lamps, please\n", 5, "'please' would be read as the user"),
        (CLEAN + "3,clerk,Order 1,000 lamps\n", 5, "within a number"),
        ('operation_id;agent;prompt;Note;user\n"1; 2";clerk;Hi; you; two', 2, "after 'Hi'"),
        ("operation_id,agent,prompt,label.firm,user\n1,clerk,Hi,Acme, Inc", 2, "after 'Acme'"),
        (HEADER + '1,clerk,"Hi\n2,clerk,Ho\n', 2, "must end with a quote"),
        ("1,clerk,Hi\n" + HEADER + "2,clerk,Ho\n", 1, "above the header"),
        ("operation_id,agent,prompt,thred\n", 1, "Did you mean 'thread'"),
        ("operation_id,agent,prompt,Prompt\n", 1, "twice"),
        ("agent,prompt\nclerk,Hi\n", 1, "no column operation_id"),
        ("1,clerk,Hi\n", 1, "no header"),
        ("", 1, "empty"),
        ("operation_id,agent,input\n1,clerk,{}\n2,clerk,{x}\n", 3, "not valid JSON"),
        ("operation_id,agent,prompt,thread\n1,clerk,a,t\n2,other,b,t\n", 3, "conversation with"),
        ('{"operation_id": "1", "agent": "clerk", "prompt": "a"}\n{"agent"', 2, "not valid JSON"),
        ('{"operation_id": "1", "agent": "clerk", "promt": "a"}', 1, "Did you mean 'prompt'"),
        ('[{"operation_id": "1"}]', 1, "one JSON object on one line"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_submitted(run, submit, content, line, cause):
    run("submit", "clerk", "Hi", "--id", "old")
    refusal = submit(content).refusal
    assert refusal.startswith(f"jobs, line {line}: ")
    assert cause in refusal
    with Client() as client:
        assert [each.operation_id for each in client.list()] == ["old"]


@pytest.mark.parametrize(
    "content",
    [
        "operation_id,agent,prompt,user\n1, clerk, Order 2, ann",
        "operation_id,agent,prompt,user\n1, clerk,Order 2,ann",
        "operation_id,agent,prompt,user\n1,clerk,Order 2, ann ",
        'operation_id,agent,prompt,user\n1,clerk,"Order 2", ann',
        "operation_id,agent,prompt,  user\n1,clerk,Order 2, ann",
        "operation_id,user,prompt,agent\n1,ann,Order 2, clerk",
        "operation_id,agent,prompt,label.street,user\n1,clerk,Order 2,100 High St,ann",
    ],
)
def test_padding_is_not_taken_for_a_cut_prompt(submit, content):
    assert submit(content).json["new"] == 1
    assert submit("operation_id,agent,prompt,user\n1,clerk,Order 2,ann").json["existing"] == 1


def test_a_column_of_remarks_is_ignored_with_a_warning(submit, caplog):
    assert submit("operation_id,agent,prompt,Remarks\n1,clerk,Hi,urgent").json["new"] == 1
    assert "'Remarks'" in caplog.text


def test_a_cell_may_be_longer_than_the_csv_module_allows(submit):
    assert submit(f"{HEADER}1,clerk,{'x' * 200_000}").json["new"] == 1


def test_options_for_one_job_are_not_ignored(run, fake_worker):
    assert run("submit", "--file", "-", "--user", "ann", stdin=CLEAN.encode()).code == 2
    assert run("submit").code == 2


def test_a_terminal_shows_progress(on_terminal, fake_worker, folder):
    (folder / "jobs.csv").write_text(CLEAN)
    terminal = on_terminal("submit", "--file", "jobs.csv")
    terminal.expect("Checking")
    terminal.expect("2 new")


def test_the_manuals_examples(run, fake_worker, folder):
    def shown(words, page="job-files"):
        return example(f"docs/how-to/{page}.md", words)

    def typed(words, page="submitting"):
        return run(*shlex.split(shown(words, page), comments=True)[1:], "--json").json

    (folder / "jobs.csv").write_text(shown("order-32"))
    assert typed("- for stdin", "job-files") == {"new": 2, "existing": 0}
    assert run("submit", "--file", "-", stdin=shown("order-33").encode()).code == 0
    claim = fake_worker.claim("order-33")
    assert {"input": claim.input, "context": claim.context}.items() <= (
        json.loads(shown("order-33")).items()
    )
    assert fake_worker.claim(typed("--context")["operation_id"]).context == {"region": "eu"}
    run("submit", "clerk", "Answer the first mail", "--thread", "inbox-7", "--id", "mail-1")
    assert typed("--replace")["status"] == "queued"
    assert run("status", "mail-1", "--json").json["status"] == "cancelled"


@pytest.mark.parametrize("context", ["[]", "null", '{"thread_id": "t"}', '{"a": NaN}'])
def test_a_bad_context_is_refused(run, fake_worker, context):
    assert "context" in run("submit", "clerk", "Hi", "--context", context).refusal
