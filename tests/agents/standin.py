"""A stand-in for four model APIs, on loopback, that the real CLIs can talk to.

`StandIn(answer)` calls `answer(request)` for each turn of a conversation and sends back the `Run`, `Call`,
`Say` or `Refuse` that it returns, in the dialect that was asked. None hangs up.
Every reply reports 1,000 tokens in and 100 out.
"""

import itertools
import json
import ssl
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "standin-key-0123456789"
TOKENS_IN, TOKENS_OUT = 1000, 100
REPLY = {"claude": 0.006, "opencode": 0.0045}
"""What each CLI takes one reply of the stand-in to cost."""
_ids = itertools.count(1)


@dataclass(frozen=True)
class Run:
    """Call the CLI's shell tool."""

    command: str


@dataclass(frozen=True)
class Call:
    """Call any tool by the CLI's own name for it."""

    name: str
    arguments: dict


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Refuse:
    status: int
    message: str = "refused by the stand-in"
    headers: dict = field(default_factory=dict)
    details: dict = field(default_factory=dict)
    """Laid over the error object."""


@dataclass(frozen=True)
class Request:
    text: str
    """The whole conversation, as JSON."""
    after_tool: bool
    """Whether the model is being shown the result of its last `Run`."""
    headers: dict
    body: dict
    path: str


def runs(command, then="Done."):
    """An answer that runs one command for each message from the user, then says `then`."""
    return lambda request: Say(then) if request.after_tool else Run(command)


SEARCH = (
    f"grep -rlsa '{KEY[:-1]}[{KEY[-1]}]' /proc/[0-9]*/environ /proc/[0-9]*/cmdline /treeyard/home /treeyard/inbox"
    " /treeyard/tmp; echo searched $((6 * 7))"
)
"""A command that names each place in the sandbox that holds the key, and then prints `searched 42`."""


class Anthropic:
    shell = ("Bash", "command")
    errors = {401: "authentication_error", 429: "rate_limit_error", 400: "invalid_request_error"}

    @staticmethod
    def turns(body):
        return [message for message in body["messages"] if message["role"] != "system"]

    @classmethod
    def after_tool(cls, body):
        content = cls.turns(body)[-1]["content"]
        return isinstance(content, list) and content[-1]["type"] == "tool_result"

    @classmethod
    def error(cls, reply):
        kind = cls.errors.get(reply.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": reply.message}}

    @staticmethod
    def events(body, reply):
        if isinstance(reply, Call):
            block = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": reply.name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
        else:
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": reply.text}
        message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "content": []}
        message |= {"model": body["model"], "usage": {"input_tokens": TOKENS_IN, "output_tokens": 1}}
        stop = {"stop_reason": "tool_use" if isinstance(reply, Call) else "end_turn"}
        yield {"type": "message_start", "message": message}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": TOKENS_OUT}}
        yield {"type": "message_stop"}


class Responses:
    shell = ("exec_command", "cmd")
    errors = {401: "invalid_api_key", 429: "rate_limit_exceeded", 400: "invalid_request_error"}

    @staticmethod
    def turns(body):
        return body["input"]

    @staticmethod
    def after_tool(body):
        return body["input"][-1].get("type") == "function_call_output"

    @classmethod
    def error(cls, reply):
        kind = cls.errors.get(reply.status, "server_error")
        return {"error": {"type": kind, "code": kind, "message": reply.message}}

    @staticmethod
    def events(body, reply):
        number = next(_ids)
        if isinstance(reply, Call):
            item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}"}
            item |= {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        else:
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
            item["content"] = [{"type": "output_text", "text": reply.text}]
        usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
        usage["total_tokens"] = TOKENS_IN + TOKENS_OUT
        yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
        yield {"type": "response.output_item.done", "output_index": 0, "item": item}
        yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


class Gemini:
    shell = ("run_shell_command", "command")
    errors = {401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 400: "INVALID_ARGUMENT"}

    @staticmethod
    def turns(body):
        return body["contents"]

    @staticmethod
    def after_tool(body):
        return "functionResponse" in body["contents"][-1]["parts"][-1]

    @classmethod
    def error(cls, reply):
        status = cls.errors.get(reply.status, "INTERNAL")
        return {"error": {"code": reply.status, "message": reply.message, "status": status}}

    @staticmethod
    def events(body, reply):
        if isinstance(reply, Call):
            part = {"functionCall": {"name": reply.name, "args": reply.arguments}}
        else:
            part = {"text": reply.text}
        usage = {"promptTokenCount": TOKENS_IN, "candidatesTokenCount": TOKENS_OUT}
        yield {
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": usage | {"totalTokenCount": TOKENS_IN + TOKENS_OUT},
        }


class Chat(Responses):
    shell = ("bash", "command")

    @staticmethod
    def turns(body):
        return body["messages"]

    @staticmethod
    def after_tool(body):
        return body["messages"][-1]["role"] == "tool"

    @staticmethod
    def events(body, reply):
        if isinstance(reply, Call):
            arguments = json.dumps(reply.arguments)
            call = {"index": 0, "id": f"call_{next(_ids)}", "type": "function"}
            delta = {"tool_calls": [call | {"function": {"name": reply.name, "arguments": arguments}}]}
        else:
            delta = {"content": reply.text}
        chunk = {"id": f"chat_{next(_ids)}", "model": body["model"]}
        finish = "tool_calls" if isinstance(reply, Call) else "stop"
        yield chunk | {"choices": [{"index": 0, "delta": delta | {"role": "assistant"}}]}
        yield chunk | {
            "choices": [{"index": 0, "delta": {}, "finish_reason": finish}],
            "usage": {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT},
        }


DIALECTS = {"/messages": Anthropic, "/responses": Responses, "enerateContent": Gemini, "/completions": Chat}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        dialect = next((dialect for end, dialect in DIALECTS.items() if path.endswith(end)), None)
        if dialect is None:
            return self.send_error(404)
        if path.endswith(":generateContent"):
            # Gemini's side questions, such as which model should take the task.
            verdict = Say('{"complexity_reasoning": "small", "complexity_score": 1}')
            return self.send(200, json.dumps(next(dialect.events(body, verdict))))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(json.dumps(dialect.turns(body)), dialect.after_tool(body), headers, body, path)
        self.server.requests.append(request)
        reply = self.server.answer(request)
        if reply is None:
            self.close_connection = True
            return None
        if isinstance(reply, Run):
            reply = Call(dialect.shell[0], {dialect.shell[1]: reply.command})
        if isinstance(reply, Refuse):
            error = dialect.error(reply)
            error["error"] |= reply.details
            return self.send(reply.status, json.dumps(error), reply.headers)
        stream = "".join(
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in dialect.events(body, reply)
        )
        return self.send(200, stream, {"content-type": "text/event-stream"})

    def do_GET(self):
        # 426 is how a server tells Codex to use HTTP instead of a WebSocket.
        self.send(426 if "upgrade" in self.headers else 404, "{}")

    def send(self, status, text, headers=None):
        self.send_response(status)
        for name, value in ({"content-type": "application/json"} | (headers or {})).items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


def certified(host, certificate):
    """A server's TLS context. Its certificate, which is its own authority, is written to that file."""
    key = certificate.with_suffix(".key")
    make = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={host}"
    more = ["-addext", f"subjectAltName=DNS:{host}", "-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), *more], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


class StandIn(ThreadingHTTPServer):
    def __init__(self, answer, address=("127.0.0.1", 0)):
        super().__init__(address, _Handler)
        self.answer = answer
        self.requests = []
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def env(self, kind):
        """The variables that point one CLI here."""
        model = {"name": "Stand-in", "cost": {"input": 3, "output": 15}}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.url}/v1", "apiKey": "{env:STANDIN_API_KEY}"},
            "models": {"priced": model, "unpriced": {"name": "Stand-in with no price"}},
        }
        config = {"provider": {"standin": provider}, "model": "standin/priced"}
        return {
            "claude": {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.url},
            "codex": {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{self.url}/v1"},
            "gemini": {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.url},
            "opencode": {
                "STANDIN_API_KEY": KEY,
                "OPENCODE_CONFIG_CONTENT": json.dumps(config),
                "OPENCODE_DISABLE_MODELS_FETCH": "1",
            },
        }[kind]
