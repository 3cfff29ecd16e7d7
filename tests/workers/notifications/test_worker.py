import signal

from tests.support.processes import until
from tests.support.project import call

SECRET = "s3cret-token"


def test_a_worker_mails_the_approver_while_a_chat_hangs(project, smtp, chat):
    project.server["tools"] = {"transfer": {"approvers": ["ann", "bo"]}}
    project.settings["public_url"] = "https://inbox.example"
    project.settings["notifications"] = {
        "mail": {"user_url": f"{smtp.url}&to={{user}}@shop.example"},
        "slow": {"url": f"json://{chat.host}/slow/{SECRET}", "timeout_seconds": 300},
    }
    project.submit(call("transfer", to="cy", amount=5), user="ann")
    worker = project.worker("first")
    until(lambda: smtp.mails and chat.requests)
    (question,) = project.wait().questions
    ((recipients, mail),) = smtp.mails
    assert recipients == ["bo@shop.example"]
    assert f"https://inbox.example/questions/{question.question_id}" in mail.get_content().split()
    project.answer()
    assert project.wait().status == "completed"
    worker.send(signal.SIGTERM)
    assert worker.wait() == 0


def test_a_worker_does_not_start_with_a_url_that_apprise_cannot_use(project):
    project.settings["public_url"] = "https://inbox.example"
    project.settings["notifications"] = {"chat": {"url": f"nosuch://{SECRET}"}}
    project.client  # noqa: B018 - this migrates
    ran = project.command("worker")
    said = ran.stdout + ran.stderr
    assert (ran.returncode != 0, "notifications.chat.url" in said) == (True, True)
    assert (SECRET in said, "Traceback" in said) == (False, False)
