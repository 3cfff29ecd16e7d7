import gc

from tests.support.project import call


def test_finished_jobs_leave_no_conversation_to_the_garbage_collector(project):
    def run(name):
        project.submit(call("transfer", to="acme"), id=name)
        assert project.text(name) == "sent 10 to acme"

    run("first")
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        for name in "abc":
            run(name)
        project.stop_host()  # Cancelled timers hold their jobs' contexts until they are due.
        gc.collect()
        kinds = {type(each).__name__ for each in gc.garbage}
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not kinds & {"ModelCall", "SteeredAsyncLoop", "HumanMessage"}
