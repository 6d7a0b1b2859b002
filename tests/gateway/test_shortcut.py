"""Tokens that come one at a time. The upstream waits for the client to have each before it sends the next."""

import gzip
import queue
import random
import time
from contextlib import closing, contextmanager

import pytest

from tests.gateway.servers import Reply, Upstream, self_signed
from tests.gateway.talks import Chat
from tests.harness import eventually
from tests.samples import sse

ENDING = b"".join(list(Chat().streamed(1234))[1:])


def token(text):
    return sse({"choices": [{"delta": {"content": text}, "finish_reason": None}], "usage": None})


def chunk(payload):
    return b"%08X\r\n%s\r\n" % (len(payload), payload)


@contextmanager
def streaming(gateway, upstream, session, headers=None):
    """A function that sends bytes as they are from the upstream's socket, and the client's response."""
    wire = queue.SimpleQueue()

    def stream(request):
        for data in iter(wire.get, None):
            request.connection.sendall(data)
        yield from ()

    upstream.answer = lambda request: Reply(stream(request), headers=headers or {})
    talk = Chat("unlisted")
    with closing(gateway.open(talk.path, talk.body, {"X-Ctxd-Session": session})) as conn:
        wire.put(chunk(gzip.compress(token("")) if headers else token("So")))
        try:
            yield wire.put, conn.getresponse()
        finally:
            wire.put(None)


@pytest.mark.parametrize("is_tls", [False, True])
def test_a_token_keeps_even_its_framing_and_the_words_and_usage_are_known(start_gateway, home, is_tls):
    tls, certificate = self_signed(home) if is_tls else (None, "")
    with Upstream(tls) as upstream:
        gateway = start_gateway(upstream.url, env={"NODE_EXTRA_CA_CERTS": str(certificate)})
        words = [f" w{number}" for number in range(600)]
        with streaming(gateway, upstream, "one by one") as (send, response):
            assert response.read(len(token("So"))) == token("So")
            assert response.fp.read(2) == b"\r\n"
            size_lines = []
            for word in words:
                send(chunk(token(word)))
                size_lines.append(response.fp.readline())
                assert response.fp.read(len(token(word)) + 2) == token(word) + b"\r\n"
            send(chunk(ENDING))
            assert response.fp.read(int(response.fp.readline(), 16)) == ENDING
    assert all(line.startswith(b"0000") for line in size_lines[1:])
    assert eventually(gateway.sessions)[0]["used"] == 1239
    said = "".join(["So", *words]).encode()
    eventually(lambda: any(said in path.read_bytes() for path in (gateway.store / "originals").iterdir()))


@pytest.mark.parametrize("seed", range(4))
def test_bytes_keep_their_order_however_they_are_split(gateway, upstream, seed):
    chance, sent = random.Random(seed), [token("So")]
    with streaming(gateway, upstream, f"split {seed}") as (send, response):
        for number in range(150):
            frame, roll = token(str(number)), chance.random()
            at = chance.randrange(1, len(frame))
            if roll < 0.15:  # a frame in two chunks
                packets = [chunk(frame[:at]), chunk(frame[at:])]
            elif roll < 0.3:  # a chunk in two packets
                packets = [chunk(frame)[:at], chunk(frame)[at:]]
            elif roll < 0.45:  # the middle of a chunk that looks like a whole one
                inner, frame = chunk(frame), b":" + chunk(frame) + b"\n"
                packets = chunk(frame).partition(inner)
            else:
                packets = [chunk(frame)]
            for packet in packets:
                send(packet)
                time.sleep(chance.choice([0, 0.002]))
            sent.append(frame)
        send(chunk(ENDING))
        send(None)
        assert response.read() == b"".join([*sent, ENDING])


def test_a_compressed_stream_is_still_read(gateway, upstream):
    with streaming(gateway, upstream, "zipped", {"Content-Encoding": "gzip"}) as (send, response):
        send(chunk(first := gzip.compress(token("So"))))
        response.read(len(gzip.compress(token(""))) + len(first))
        for piece in map(gzip.compress, (token("a"), token("b"), ENDING)):
            send(chunk(piece))
            assert response.read(len(piece)) == piece
    eventually(lambda: any(each["session"] == "zipped" and each["used"] == 1239 for each in gateway.sessions()))


def test_a_client_that_stops_reading_for_a_while_gets_every_byte_in_order(gateway, upstream):
    frames = [token(f"{number} {'x' * 30_000}") for number in range(400)]  # more than the sockets hold
    with streaming(gateway, upstream, "slow") as (send, response):
        for frame in frames:
            send(chunk(frame))
            time.sleep(0.001)
        send(chunk(ENDING))
        send(None)
        assert response.read() == b"".join([token("So"), *frames, ENDING])
