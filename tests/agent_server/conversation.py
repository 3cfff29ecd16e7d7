"""One thread, as a test talks to it."""

from tests.support.processes import until


def decide(kind, **details):
    return {"resume": {"decisions": [{"type": kind, **details}]}}


class Conversation:
    def __init__(self, server, graph, user=None, id=None):
        self.server, self.graph, self.user, self.sdk = server, graph, user, server.sdk(user)
        self.id = id or self.sdk.threads.create()["thread_id"]
        self.ledger = server.project.client

    def wait(self, given=None, **options):
        return self.sdk.runs.wait(self.id, self.graph, input=given, **options)

    def start(self, given=None, **options):
        return self.sdk.runs.create(self.id, self.graph, input=given, **options)["run_id"]

    def resume(self, value, **options):
        return self.wait(command={"resume": value}, **options)

    def join(self, run_id):
        return self.sdk.runs.join(self.id, run_id)

    def state(self, *arguments, **options):
        return self.sdk.threads.get_state(self.id, *arguments, **options)

    def history(self, **options):
        return self.sdk.threads.get_history(self.id, **{"limit": 100} | options)

    def before(self, node):
        """The oldest checkpoint from which that node ran."""
        return [each for each in self.history() if each["next"] == [node]][-1]["checkpoint"]

    def edit(self, values, **options):
        return self.sdk.threads.update_state(self.id, values, **options)

    def copy(self):
        copy_id = self.sdk.threads.copy(self.id)["thread_id"]
        return Conversation(self.server, self.graph, self.user, copy_id)

    def runs(self):
        """Oldest first."""
        return self.sdk.runs.list(self.id, limit=100)[::-1]

    def statuses(self):
        return [run["status"] for run in self.runs()]

    @property
    def status(self):
        return self.sdk.threads.get(self.id)["status"]

    def becomes(self, status):
        until(lambda: self.status == status, f"the thread to be {status}")

    def texts(self):
        return [message["content"] for message in self.state()["values"]["messages"]]

    def questions(self):
        return self.ledger.status(self.runs()[0]["run_id"]).questions
