import json

from hypothesis import given
from hypothesis import strategies as st

from holdover.tasks.streams.states import States, as_object

STATES = st.dictionaries(st.sampled_from("ab"), st.lists(st.text("x1,", max_size=3), max_size=4))


@given(st.lists(st.tuples(st.sampled_from(["", "one", "two"]), STATES)))
def test_a_reader_rebuilds_each_state(steps):
    worker, reader = States(), States()
    for namespace, state in steps:
        changes = worker.changes_to(namespace, {key: json.dumps(v) for key, v in state.items()})
        worker.apply(namespace, changes)
        stored = json.loads(json.dumps(changes))
        assert json.loads(as_object(reader.apply(namespace, stored))) == state
