"""Runs `ctxd mcp` on this process's stdin and stdout."""

import signal
import threading
import time
from collections.abc import Callable

from ctxd.formats.fields import Json
from ctxd.mcp import protocol
from ctxd.mcp.child import Child
from ctxd.mcp.link import Link
from ctxd.mcp.relay import McpRelay
from ctxd.mcp.stdio import MAX_LINE_BYTES, LineWriter, LongLine, lines
from ctxd.mcp.tools import TOOLS, Tools
from ctxd.retrieval.retriever import Retriever

ANSWER_GRACE_S = 60  # for the requests that are open when the client closes our stdin


def serve_alone(retriever: Retriever) -> None:
    client = LineWriter(1)
    with Tools(retriever, client) as tools:
        for line in lines(0):
            if not isinstance(line, bytes):
                reason = f"a message may hold {MAX_LINE_BYTES:,} bytes"
                client.send(protocol.encode(protocol.failure({}, protocol.INVALID_REQUEST, reason)))
            elif line.strip() and (reply := _reply_alone(protocol.parse(line), tools)):
                client.send(protocol.encode(reply))


def _reply_alone(message: object, tools: Tools) -> Json | None:
    if message is None:
        return protocol.failure({}, protocol.PARSE_ERROR, "the line is not JSON")
    if not isinstance(message, dict):
        return protocol.failure({}, protocol.INVALID_REQUEST, "send one JSON-RPC message a line")
    if "method" not in message or not protocol.has_id(message):
        return None
    if protocol.called_tool(message) in TOOLS:
        tools.answer(message)
        return None
    return protocol.answer_alone(message, list(TOOLS.values()))


def serve_around(child: Child, link: Link, retriever: Retriever) -> int:
    """Relays until the server exits, and returns its exit code."""
    client = LineWriter(1)
    with Tools(retriever, client) as tools:
        relay = McpRelay(link, tools.answer)
        endings = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
        for number in endings:
            signal.signal(number, lambda number, _: child.stop(number))
        threading.Thread(target=_to_server, args=(relay, child), daemon=True).start()
        to_client = threading.Thread(target=_to_client, args=(relay, child, client), daemon=True)
        to_client.start()
        code = child.wait()
        for number in endings:
            signal.signal(number, signal.SIG_DFL)
        to_client.join()
    return code


def _to_server(relay: McpRelay, child: Child) -> None:
    server = LineWriter(child.stdin.fileno())
    for line in lines(0):
        server.send(_relayed(relay.from_client, line))
    child.stdin.close()
    deadline = time.monotonic() + ANSWER_GRACE_S
    while relay.awaits_server and time.monotonic() < deadline:
        time.sleep(0.1)
    child.expect_exit()


def _to_client(relay: McpRelay, child: Child, client: LineWriter) -> None:
    for line in lines(child.stdout.fileno(), child.gone):
        client.send(_relayed(relay.from_server, line))
    child.expect_exit()  # or the client would wait on a server that can no longer answer


def _relayed(step: Callable[[bytes], bytes], line: bytes | LongLine) -> bytes | LongLine:
    try:
        return step(line) if isinstance(line, bytes) else line
    except Exception:  # such as a listing nested too deeply to write again; the relay must go on
        return line
