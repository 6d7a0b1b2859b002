"""opencode and pi over the Responses API, and what the scripted model needs in order to serve them."""

import base64
import json
import sys

from websockets.frames import Opcode
from websockets.protocol import State
from websockets.server import ServerProtocol
from websockets.utils import accept_key

from tests.agents import model
from tests.agents.plugin_profiles import CurrentPi, SmallOpencode, SmallPi
from tests.agents.profiles import write

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ACCOUNT = {"https://api.openai.com/auth": {"chatgpt_account_id": "nobody"}}
_TOKEN = f"dummy.{base64.b64encode(json.dumps(_ACCOUNT).encode()).decode()}.dummy"


def _change(path, change):
    settings = json.loads(path.read_text())
    change(settings)
    write(path, settings)


class ResponsesOpencode(SmallOpencode):
    def configure(self):
        super().configure()
        path = self.home / ".config/opencode/opencode.json"
        _change(path, lambda settings: settings["provider"]["mock"].update(npm="@ai-sdk/openai"))


class CodexLogin:
    """pi then talks over a WebSocket, and sends only what is new."""

    def configure(self):
        super().configure()
        login = {"api": "openai-codex-responses", "apiKey": _TOKEN}
        _change(self.home / ".pi/agent/models.json", lambda settings: settings["providers"]["mock"].update(login))


class CodexSmallPi(CodexLogin, SmallPi):
    environment = SmallPi.environment | {"NODE_OPTIONS": "--experimental-websocket"}  # for Node 20


class CodexCurrentPi(CodexLogin, CurrentPi):
    pass


def serve_them(monkeypatch):
    """Gives the list that each request on a WebSocket will be added to, as it came."""
    monkeypatch.setattr(model.Responses, "stream", staticmethod(_in_full))
    monkeypatch.setattr(model, "_Handler", _Handler)
    monkeypatch.setattr(_Handler, "on_sockets", [])
    return _Handler.on_sockets


def _in_full(step, number, body, brief=model.Responses.stream):
    """Unlike Codex, these agents read each item's opening and deltas."""
    created, *items, completed = brief(step, number, body)
    yield created | {"response": created["response"] | {"created_at": 1, "model": body["model"]}}
    for index, item in enumerate(event["item"] for event in items if event["type"] == "response.output_item.done"):
        item = {"id": f"fc_{number}", "status": "completed"} | {key: value for key, value in item.items() if value}
        yield {"type": "response.output_item.added", "output_index": index, "item": item | {"content": []}}
        if item["type"] == "message":
            at = {"output_index": index, "item_id": item["id"], "content_index": 0}
            yield {"type": "response.content_part.added", **at, "part": {"type": "output_text", "text": ""}}
            yield {"type": "response.output_text.delta", **at, "delta": step.text}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield completed | {"response": completed["response"] | {"status": "completed"}}


class _Handler(model._Handler):
    on_sockets = None

    def body(self):
        sent = super().body()
        return zstd.decompress(sent) if self.headers["content-encoding"] == "zstd" else sent

    def do_GET(self):
        self.protocol_version = "HTTP/1.1"
        self.send_response(101)
        accept = accept_key(self.headers["sec-websocket-key"])
        for name, value in {"upgrade": "websocket", "connection": "upgrade", "sec-websocket-accept": accept}.items():
            self.send_header(name, value)
        self.end_headers()
        protocol, histories = ServerProtocol(state=State.OPEN, max_size=None), {None: []}
        while protocol.state is State.OPEN and (data := self.rfile.read1()):
            protocol.receive_data(data)
            for frame in protocol.events_received():
                if frame.opcode is Opcode.TEXT:
                    for event in self.answer(json.loads(frame.data), histories):
                        protocol.send_text(json.dumps(event).encode())
            self.wfile.write(b"".join(protocol.data_to_send()))
        self.close_connection = True

    def answer(self, sent, histories):
        self.on_sockets.append(sent)
        body = {key: value for key, value in sent.items() if key not in ("type", "previous_response_id")}
        body["input"] = histories[sent.get("previous_response_id")] + sent["input"]
        step = self.server.step_for(model.Request(model.Responses, body, self.headers))
        events = list(_in_full(step, next(model._NUMBERS), body))
        output = [event["item"] for event in events if event["type"] == "response.output_item.done"]
        histories[events[0]["response"]["id"]] = body["input"] + output
        return events
