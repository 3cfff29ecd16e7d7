"""Local stand-ins for the providers' APIs, which refuse what the real ones do.

Each calls the tools in `server.calls`, and says "done" once it has their results. Before that, it
meets the troubles in `server.troubles`, one a request.
"""

import json
import struct
import zlib

from tests.tasks.mcp.loopback import Handler


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


class Endpoint(Handler):
    path_prefix, conversation = "", "messages"

    @classmethod
    def options(cls, url):
        return {"base_url": url + cls.path_prefix, "api_key": "k"}

    def complaint(self, messages):
        return None

    def do_POST(self):
        request = self.read_json()
        self.server.requests.append(request)
        if complaint := self.complaint(request[self.conversation]):
            return self.refuse(400, "invalid_request_error", complaint)
        has_results = sum(each["role"] != "system" for each in request[self.conversation]) > 1
        if has_results and self.server.troubles:
            return self.server.troubles.pop(0)(self)
        return self.send_json(200, self.answer([] if has_results else self.server.calls))

    def send_json(self, status, body, headers=None):
        self.reply(status, json.dumps(body).encode(), headers=headers)

    def refuse(self, status, kind, message="No", headers=None):
        self.send_json(status, self.error(kind, message), headers)

    def new_id(self):
        return f"reply_{len(self.server.requests)}"

    def say_nothing(self, reason):
        self.send_json(200, self.nothing(reason))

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
        return "A message with 'tool_calls' has no tool messages" if open_calls else None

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
        return self.completion(message, "stop")

    def completion(self, message, reason):
        choice = {"index": 0, "message": message, "finish_reason": reason}
        usage = {"prompt_tokens": 7, "completion_tokens": 2, "total_tokens": 9}
        return {"id": self.new_id(), "model": "gpt-4o", "choices": [choice], "usage": usage}

    def nothing(self, reason):
        return self.completion({"role": "assistant", "content": None}, reason)

    def call_with_broken_json(self):
        function = {"name": "bank__era", "arguments": '{"a": b"}'}
        calls = [{"id": f"call_{self.new_id()}", "type": "function", "function": function}]
        self.send_json(200, self.completion({"role": "assistant", "tool_calls": calls}, "stop"))

    def error(self, kind, message):
        return {"error": {"message": message, "type": kind, "code": kind}}

    def opening(self):
        choice = {"index": 0, "delta": {"role": "assistant", "content": "do"}}
        return event({"id": "1", "object": "chat.completion.chunk", "choices": [choice]})


class Anthropic(Endpoint):
    model = "anthropic:claude-sonnet-4-5"

    def complaint(self, messages):
        results = json.dumps([each for each in messages if each["role"] == "user"])
        return "text content blocks must be non-empty" if '"text": ""' in results else None

    def answer(self, calls):
        content = [
            {"type": "tool_use", "id": f"toolu_{at}", "name": each["name"], "input": each["args"]}
            for at, each in enumerate(calls)
        ]
        return {
            "id": self.new_id(),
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

    def nothing(self, reason):
        return self.answer([]) | {"content": [], "stop_reason": reason}


class Bedrock(Endpoint):
    model = "bedrock_converse:anthropic.claude-sonnet-4-5-20250929-v1:0"

    @classmethod
    def options(cls, url):
        return {"endpoint_url": url, "region_name": "us-east-1"}

    def answer(self, calls):
        content = [
            {"toolUse": {"toolUseId": f"use_{at}", "name": each["name"], "input": each["args"]}}
            for at, each in enumerate(calls)
        ]
        return self.nothing("tool_use" if calls else "end_turn", content or [{"text": "done"}])

    def nothing(self, reason, content=()):
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": reason,
            "usage": {"inputTokens": 7, "outputTokens": 2, "totalTokens": 9},
            "metrics": {"latencyMs": 1},
        }

    def refuse(self, status, kind, message="No", headers=None):
        self.send_json(status, {"message": message}, {"x-amzn-errortype": kind} | (headers or {}))

    def fail_in_stream(self, kind):
        fields = {":message-type": "exception", ":exception-type": kind}
        head = b"".join(
            struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
            for k, v in fields.items()
        )
        body = b'{"message": "No"}'
        frame = struct.pack(">II", 16 + len(head) + len(body), len(head))
        frame += struct.pack(">I", zlib.crc32(frame)) + head + body
        frame += struct.pack(">I", zlib.crc32(frame))
        self.reply(200, frame, "application/vnd.amazon.eventstream")


class Gemini(Endpoint):
    model, conversation = "google_genai:gemini-2.5-flash", "contents"

    def complaint(self, messages):
        return "Unsupported MIME type" if "image/gif" in json.dumps(messages[2:]) else None

    def answer(self, calls):
        parts = [{"functionCall": each} for each in calls]
        return self.nothing("STOP", parts or [{"text": "done"}])

    def nothing(self, reason, parts=()):
        if reason == "a blocked prompt":
            return {"promptFeedback": {"blockReason": "SAFETY"}}
        return {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
            "usageMetadata": {"promptTokenCount": 7, "candidatesTokenCount": 2},
        }

    def refuse(self, status, kind, message="No", details=()):
        error = {"code": status, "status": kind, "message": message, "details": details}
        self.send_json(status, {"error": error})

    def fail_in_stream(self, status):
        self.reply(200, event({"error": {"code": status, "message": "No"}}), "text/event-stream")


class Ollama(Endpoint):
    model = "ollama:llama3"

    @classmethod
    def options(cls, url):
        return {"base_url": url}

    def answer(self, calls):
        calls = [{"function": {"name": each["name"], "arguments": each["args"]}} for each in calls]
        return self.nothing("stop", content="" if calls else "done", tool_calls=calls)

    def nothing(self, reason, **message):
        message = {"role": "assistant", "content": ""} | message
        counts = {"prompt_eval_count": 7, "eval_count": 2}
        return {"model": "llama3", "message": message, "done": True, "done_reason": reason} | counts

    def error(self, kind, message):
        return {"error": kind}

    def fail_in_stream(self, words):
        lines = [{"message": {"role": "assistant", "content": "do"}}, {"error": words}]
        self.reply(200, "\n".join(map(json.dumps, lines)).encode(), "application/x-ndjson")
