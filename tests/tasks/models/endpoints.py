"""Local stand-ins for OpenAI's and Anthropic's APIs, which refuse what the real ones do.

Each calls the tools in `server.calls`, and says "done" once it has their results. Before that, it
meets the troubles in `server.troubles`, one a request.
"""

import json

from tests.tasks.mcp.loopback import Handler


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


class Endpoint(Handler):
    def do_POST(self):
        request = self.read_json()
        self.server.requests.append(request)
        if complaint := self.complaint(request["messages"]):
            return self.refuse(400, "invalid_request_error", complaint)
        has_results = len(request["messages"]) > 1
        if has_results and self.server.troubles:
            return self.server.troubles.pop(0)(self)
        return self.send_json(200, self.answer([] if has_results else self.server.calls))

    def send_json(self, status, body, headers=None):
        self.reply(status, json.dumps(body).encode(), headers=headers)

    def refuse(self, status, kind, message="No", headers=None):
        self.send_json(status, self.error(kind, message), headers)

    def hang_up(self):
        self.close_connection = True

    def cut_stream(self):
        self.reply(200, self.opening(), "text/event-stream", {"content-length": 10**6})

    def fail_in_stream(self, kind):
        self.reply(200, self.opening() + event(self.error(kind, "No")), "text/event-stream")


class OpenAI(Endpoint):
    model, path_prefix = "openai:gpt-4o", "/v1"

    def complaint(self, messages):
        open_calls = set()
        for message in messages:
            if message["role"] == "tool":
                open_calls.remove(message["tool_call_id"])
                if "image_url" in json.dumps(message):
                    return "Image URLs are only allowed for messages with role 'user'"
            elif open_calls:
                return "A message with 'tool_calls' must be followed by tool messages"
            open_calls |= {each["id"] for each in message.get("tool_calls", [])}
        return None

    def answer(self, calls):
        message = {"role": "assistant", "content": None if calls else "done"}
        if calls:
            message["tool_calls"] = [
                {
                    "id": f"call_{at}",
                    "type": "function",
                    "function": {"name": each["name"], "arguments": json.dumps(each["args"])},
                }
                for at, each in enumerate(calls)
            ]
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9}
        return {"id": "1", "model": "gpt-4o", "choices": [choice], "usage": usage}

    def error(self, kind, message):
        return {"error": {"message": message, "type": kind, "code": kind}}

    def opening(self):
        choice = {"index": 0, "delta": {"role": "assistant", "content": "do"}}
        return event({"id": "1", "object": "chat.completion.chunk", "choices": [choice]})


class Anthropic(Endpoint):
    model, path_prefix = "anthropic:claude-sonnet-4-5", ""

    def complaint(self, messages):
        results = json.dumps([each for each in messages if each["role"] == "user"])
        return "text content blocks must be non-empty" if '"text": ""' in results else None

    def answer(self, calls):
        content = [
            {"type": "tool_use", "id": f"toolu_{at}", "name": each["name"], "input": each["args"]}
            for at, each in enumerate(calls)
        ]
        return {
            "id": "1",
            "type": "message",
            "role": "assistant",
            "model": "claude-sonnet-4-5",
            "content": content or [{"type": "text", "text": "done"}],
            "stop_reason": "tool_use" if calls else "end_turn",
            "usage": {"input_tokens": 7, "output_tokens": 2},
        }

    def error(self, kind, message):
        return {"type": "error", "error": {"type": kind, "message": message}}

    def opening(self):
        message = self.answer([]) | {"content": [], "stop_reason": None}
        return event({"type": "message_start", "message": message})
