"""Tools that a node runs on plain threads, which LangChain's context does not reach."""

import asyncio
import contextvars
import gc
import queue
import threading
import weakref
from concurrent.futures import Future, ThreadPoolExecutor, wait
from multiprocessing.pool import ThreadPool

import pytest
from langchain_core.tools import tool
from langgraph.errors import GraphInterrupt
from langgraph.types import RetryPolicy, interrupt

from holdover.tasks.attempt import positions
from holdover.tasks.attempt.positions import current_attempt
from tests.support.processes import until
from tests.tasks.background import start_attempt
from tests.tasks.graphs.shapes import chain, output


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as pool:
        yield pool


def in_a_pool(work):
    with ThreadPoolExecutor() as pool:
        return pool.submit(work).result(30)


def in_an_executor(work):
    async def in_the_default_pool():
        return await asyncio.get_running_loop().run_in_executor(None, work)

    return asyncio.run(in_the_default_pool())


def on_a_thread(work):
    results = []
    thread = threading.Thread(target=lambda: results.append(work()), daemon=True)
    thread.start()
    thread.join()
    return results[0]


def through_its_own_queue(work):
    todo, done = queue.Queue(), queue.Queue()
    threading.Thread(target=lambda: done.put(todo.get()()), daemon=True).start()
    todo.put(work)
    return done.get(timeout=60)


def in_a_graph_on_a_thread(work):
    def inner(state):
        return {"log": [work()]}

    return on_a_thread(lambda: in_a_pool(lambda: chain(inner).compile().invoke({"log": []})))[
        "log"
    ][0]


@pytest.mark.parametrize(
    "run", [in_a_pool, in_an_executor, on_a_thread, through_its_own_queue, in_a_graph_on_a_thread]
)
def test_a_call_on_a_thread_is_approved_and_replayed(project, deploy, start, mail, sent, run):
    def node(state):
        return {"log": [run(lambda: mail.invoke({"to": "a"})), interrupt("Done?")]}

    deploy(chain(node), local_tools={"mail": {"approval": True}})
    start()
    assert (project.question().request_type, sent) == ("approval", [])
    project.answer()
    assert project.question().request_type == "interrupt"
    project.answer(value="yes")
    assert (output(project)["log"], sent) == (["mailed a", "yes"], ["a"])


@pytest.mark.parametrize("run", [in_a_pool, on_a_thread])
@pytest.mark.parametrize("is_filled", [True, False])
def test_a_thread_that_borrows_from_a_shared_queue_keeps_its_node(
    project, deploy, start, mail, sent, run, is_filled
):
    connections = queue.Queue()
    if is_filled:
        connections.put("open")

    def work():
        try:
            connection = connections.get_nowait()
        except queue.Empty:
            connection = "new"
        try:
            return mail.invoke("a")
        finally:
            connections.put(connection)

    def node(state):
        return {"log": [run(work), interrupt("Done?")]}

    deploy(chain(node))
    start()
    project.question()
    project.answer(value="yes")
    assert (output(project)["log"], sent) == (["mailed a", "yes"], ["a"])


def test_a_job_parks_though_its_node_never_looks_at_the_halted_future(
    project, deploy, start, mail, pool, monkeypatch
):
    monkeypatch.setattr(positions, "HALT_REACHES_NODE_WITHIN_SECONDS", 0.1)
    done, waits = threading.Event(), []

    def node(state):
        pool.submit(lambda: mail.invoke("a") and done.set())
        waits.append(done.wait(30))

    deploy(chain(node), local_tools={"mail": {"approval": True}})
    start()
    assert (project.question().request_type, waits) == ("approval", [])
    done.set()


def test_a_threads_run_can_still_be_unbound_as_sentry_does(project, deploy, start):
    def node(state):
        release = threading.Event()
        thread = threading.Thread(target=release.wait, args=[30])
        thread.start()
        is_bound = getattr(thread.run, "__self__", None) is thread
        release.set()
        return {"log": [is_bound]}

    deploy(chain(node))
    start()
    assert output(project)["log"] == [True]


def test_a_call_on_a_thread_is_not_repeated_after_a_crash(project, deploy, run_agent, mail, sent):
    def node(state):
        return {"log": [in_a_pool(lambda: mail.invoke({"to": "a"}))]}

    deploy(chain(node))
    project.config()
    run = run_agent(
        "teller", input={"log": []}, crash="after_effect", answers={"reconcile": "done"}
    )
    assert (run.operation.status, len(run.questions), sent) == ("completed", 1, ["a"])


async def all_but_eve(call):
    return call.arguments["to"] != "eve"


def test_authorize_is_asked_while_an_async_node_blocks_on_the_thread(
    project, deploy, start, mail, sent
):
    async def node(state):
        in_a_pool(lambda: asyncio.run(mail.ainvoke({"to": "a"})))
        in_a_pool(lambda: mail.invoke({"to": "eve"}))

    deploy(chain(node))
    project.settings["authorize"] = f"{__name__}:all_but_eve"
    start()
    assert ("does not allow this call of mail" in project.error(), sent) == (True, ["a"])


def test_a_servers_tool_works_on_a_thread_within_a_tool(project, deploy, start):
    def build(tools):
        @tool
        def pay() -> str:
            """Pay."""
            return in_a_pool(lambda: tools["transfer"].invoke({"to": "a"})) + interrupt("And?")

        def node(state):
            return {"log": [pay.invoke({})]}

        return chain(node)

    deploy(build)
    start()
    project.question()
    project.answer(value="!")
    assert (output(project)["log"], project.effects("to")) == (["sent 10 to a!"], [("a",)])


@pytest.mark.parametrize("shared", [ThreadPoolExecutor, ThreadPool, queue.Queue, queue.SimpleQueue])
def test_a_shared_thread_files_no_call_under_another_job(
    project, deploy, start, mail, sent, pool, shared
):
    project.host  # noqa: B018 - its start replaces SimpleQueue, before a project's code is imported
    todo, release = getattr(queue, shared.__name__, queue.Queue)(), threading.Event()

    relays = []

    def serve():
        for _ in "ab":
            result, to = todo.get()
            result.set_result(mail.invoke(to))

    def node(state):
        (to,) = state["log"]
        if shared is ThreadPoolExecutor:
            result = pool.submit(mail.invoke, to)
        elif shared is ThreadPool:  # One of its threads passes the work on to the others.
            if to == "a":
                relays.append(ThreadPool(1))
            relays[0].apply_async(mail.invoke, [to], callback=(result := Future()).set_result)
        else:
            todo.put((result := Future(), to))
            if to == "a":
                threading.Thread(target=serve, daemon=True).start()
        result.result(30)
        assert to == "b" or release.wait(30)

    deploy(chain(node))
    start("a", log=["a"]), start("b", log=["b"])
    first = start_attempt(project, "a")
    until(lambda: sent)
    output(project, "b")
    release.set()
    for each in relays:
        each.terminate()
    assert (first.result(), sent) == ("completed", ["a", "b"])
    recorded = [len(project.events("call_sent", id)) for id in "ab"]
    assert recorded == [1, 1 if shared is ThreadPoolExecutor else 0]


@pytest.mark.parametrize("asks", [False, True])
def test_work_that_outlives_its_node_runs_unless_the_node_will_run_again(
    project, deploy, start, mail, sent, pool, asks
):
    release, left, attempts = threading.Event(), [], []

    def node(state):
        attempts.append(weakref.ref(current_attempt.get()))
        left.append(pool.submit(lambda: release.wait(30) and mail.invoke({"to": "a"})))
        if asks:
            interrupt("Done?")

    deploy(chain(node))
    start()
    project.run()
    project.stop_host()
    until(lambda: gc.collect() >= 0 and attempts[0]() is None, "the attempt to be freed")
    project.host  # noqa: B018 - tools are intercepted only while a worker runs
    release.set()
    assert isinstance(left[0].exception(), GraphInterrupt) == asks
    assert (sent, project.events("call_sent")) == ([] if asks else ["a"], [])


def test_a_call_that_its_node_does_not_wait_for_still_runs(
    project, deploy, start, mail, sent, pool
):
    def node(state):
        pool.submit(mail.invoke, {"to": "a"})
        assert asked.wait(30)

    asked.clear()
    deploy(chain(node))
    project.settings["authorize"] = f"{__name__}:slowly"
    start()
    output(project)
    until(lambda: sent == ["a"])


asked = threading.Event()


async def slowly(call):
    asked.set()
    return await asyncio.sleep(0.5, True)


def test_a_call_of_no_known_job_is_refused_if_it_needs_approval(project, deploy, start, mail, sent):
    def node(state):
        contextvars.Context().run(mail.invoke, "a")

    deploy(chain(node), local_tools={"mail": {"approval": True}})
    start()
    assert ("was not run" in project.error(), sent) == (True, [])


def test_a_thread_gets_none_of_the_nodes_own_context(project, deploy, start):
    connection = contextvars.ContextVar("connection", default="none")

    def node(state):
        connection.set("the node's")
        return {"log": [in_a_pool(connection.get), on_a_thread(connection.get)]}

    deploy(chain(node))
    start()
    assert output(project)["log"] == ["none", "none"]


def test_a_retried_node_takes_over_the_call_that_its_first_try_had_not_sent_yet(
    project, deploy, start, mail, sent, monkeypatch
):
    asked, allowed = threading.Event(), threading.Event()

    def node(state):
        is_first_try = not asked.is_set()
        call = ThreadPoolExecutor().submit(mail.invoke, "ann")
        if is_first_try:
            asked.wait(30)
            raise TimeoutError
        wait([call], timeout=0.2)  # It cannot end yet. This lets it get as far as it can.
        allowed.set()
        return {"log": [call.result(30)]}

    def authorize(call):
        asked.set()
        return allowed.wait(30)

    monkeypatch.setitem(globals(), "authorize", authorize)
    project.settings["authorize"] = f"{__name__}:authorize"
    deploy(chain(node, retry_policy=RetryPolicy(initial_interval=0.01, retry_on=TimeoutError)))
    start()
    assert (output(project)["log"], sent) == (["mailed ann"], ["ann"])
