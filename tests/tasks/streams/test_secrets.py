import json
import operator
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessageChunk

from holdover.tasks.streams.secrets import ChunkFilter, Secrets

SECRETS = Secrets({"abababab": "${A}", "ababababcd": "${B}", 'pass"wörd': "${C}"})
TEXTS = st.lists(st.sampled_from(["ab", "abababab", "cd", " ", 'pass"wörd', "pass"])).map("".join)
FORMS = {
    "text": lambda text: {"content": text},
    "block": lambda text: {"content": [{"type": "text", "text": text, "index": 0}]},
    "arguments": lambda text: {"content": "", "tool_call_chunks": [{"args": text, "index": 0}]},
    "reasoning": lambda text: {"content": "", "additional_kwargs": {"reasoning_content": text}},
}


def joined(chunks):
    return reduce(operator.add, (AIMessageChunk(**chunk) for chunk in chunks))


@pytest.mark.seeded
@settings(deadline=None, max_examples=200)
@given(TEXTS, st.integers(1, 5), st.sampled_from(list(FORMS)))
def test_a_split_text_is_redacted_as_the_whole_would_be(text, size, form):
    text = json.dumps({"key": text}) if form == "arguments" else f">{text}"

    def chunk(piece):
        return {"type": "AIMessageChunk", **FORMS[form](piece)}

    chunks = ChunkFilter(SECRETS)
    pieces = (text[at : at + size] for at in range(0, len(text), size))
    passed = [each for piece in pieces for each in chunks.passing(chunk(piece))] + chunks.rest()
    whole = chunk(SECRETS.redact(text))
    assert joined(passed) == joined([whole, chunk("")])
    assert "wörd" not in str(whole)
    assert "f6rd" not in str(whole)
