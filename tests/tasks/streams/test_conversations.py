import json

from langchain_core.messages import AIMessage, HumanMessage

from holdover.tasks.streams import conversations
from holdover.tasks.streams.conversations import Conversations
from holdover.tasks.streams.secrets import Secrets


def test_a_message_is_written_out_once_and_again_after_a_change_in_place(monkeypatch):
    written, to_json = [], conversations.to_json
    monkeypatch.setattr(
        conversations, "to_json", lambda each, **how: written.append(each) or to_json(each, **how)
    )
    texts = Conversations(Secrets({"sesame-seed": "${KEY}"}))
    call = {"name": "pay", "args": {"euros": [40]}, "id": "1"}
    question, reply = HumanMessage("Pay.", note=["a"]), AIMessage("", tool_calls=[call])
    texts.text_of("messages", [question])
    texts.text_of("messages", [question, reply])
    assert written == [question, reply]

    question.note.append("b")
    reply.tool_calls[0]["args"]["euros"].append("sesame-seed")
    first, second = json.loads(texts.text_of("messages", [question, reply]))
    assert first["note"] == ["a", "b"]
    assert second["tool_calls"][0]["args"] == {"euros": [40, "${KEY}"]}
