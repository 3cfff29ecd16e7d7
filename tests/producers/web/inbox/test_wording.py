from types import SimpleNamespace

from holdover.producers.web.inbox.wording import heading_and_rest
from holdover.tasks.calls.asks import before_unrecorded_in_fork


def test_an_approvals_heading_is_the_question_that_it_opens_with():
    heading, rest = heading_and_rest(SimpleNamespace(**vars(before_unrecorded_in_fork())))
    assert (heading, rest[:9]) == ("Continue with this fork?", "The steps")
