"""Functions for a config to name. A call's `to` argument is the journal that steers them."""

from holdover import Happened, NotHappened
from tests.support.journal import Journal


async def reconcile(call):
    journal = Journal(call.arguments["to"])
    journal.write("reconciled", call_id=call.call_id, server=call.server, tool=call.tool)
    verdicts = {"happened": Happened({"receipt": 7}), "not": NotHappened(), "unsure": None}
    return verdicts[journal.setting("verdict")]


def authorize(call):
    return Journal(call.arguments["to"]).setting("allowed", True)
