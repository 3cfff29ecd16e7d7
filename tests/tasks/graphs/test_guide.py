import json
import shlex
import tomllib

from tests.support.docs import example

PAGE = "docs/how-to/graphs.md"


def test_the_guides_mailer_writes_to_each_person_once(project):
    (project.folder / "mailer.py").write_text(example(PAGE, "# mailer.py"))
    project.settings = tomllib.loads(example(PAGE, "[agents.mailer]"))
    project.worker("worker")
    words = shlex.split(example(PAGE, "holdover submit"))[1:]
    waiting = json.loads(project.command(*words, "--id", "job", "--json").stdout)
    assert waiting["questions"][0]["message"] == "Write to ann?"
    assert (
        project.command(
            "answer", waiting["questions"][0]["question_id"], "accept", "value=yes"
        ).returncode
        == 0
    )
    assert project.wait().questions[0].message == "Write to bo?"
    project.answer(value=True)
    assert project.wait().result.output == {"sent": ["ann", "bo"]}
    assert (project.folder / "outbox.txt").read_text().splitlines() == [
        f"{to} Your order has shipped. The shop" for to in ("ann", "bo")
    ]
