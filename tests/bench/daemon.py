"""The daemon's speed and memory, each against a yardstick measured in the same run.

python -m tests.bench.daemon [throughput] [round-trip] [stall] [fairness] [idle] [scaling] [reload]
"""

import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from tests.harness import Connection, Daemon, eventually, exchange, jsonl
from tests.samples import log_of
from tests.streams import deltas

WORDS = ["The", " cart", " total", " is", " rounded", ",", " 한글", " so", "\n", ' "quoted"', " usage", " error"]


DELTAS = {
    "Anthropic SSE": (deltas.anthropic, True),
    "Anthropic JSONL": (deltas.anthropic, False),
    "Chat SSE": (deltas.chat, True),
    "Chat JSONL": (deltas.chat, False),
    "Responses SSE": (deltas.responses, True),
    "Gemini SSE": (deltas.gemini, True),
    "Interactions SSE": (deltas.interactions, True),
    "Ollama JSONL": (deltas.ollama, False),
    "Bedrock JSONL": (deltas.bedrock, False),
    "Claude Code JSONL": (deltas.claude_code, False),
    "opencode SSE": (deltas.opencode, True),
}


def delta(name, number=1):
    source, sse = DELTAS[name]
    return deltas.framed(source(WORDS[number % len(WORDS)], number), sse)


@contextmanager
def running(config=None):
    with tempfile.TemporaryDirectory() as home:
        daemon = Daemon(Path(home), config).start()
        try:
            yield daemon
        finally:
            daemon.kill()


@contextmanager
def echoing():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "echo.sock"
        with subprocess.Popen([sys.executable, "-m", "tests.bench.echo", path]) as process:
            try:
                eventually(path.exists)
                time.sleep(0.1)
                yield path, process.pid
            finally:
                process.kill()


def cpu_s(pid):
    return time.clock_gettime(~pid << 3 | 2)  # Linux's id for a process's CPU clock


def memory_mib(pid, field):
    return int(Path(f"/proc/{pid}/status").read_text().partition(f"{field}:")[2].split()[0]) / 1024


def throughput():
    def cost(path, pid):
        before = cpu_s(pid)
        assert exchange(path, stream) == stream
        return cpu_s(pid) - before

    with running() as daemon, echoing() as echo:
        for name in DELTAS:
            block = b"".join(delta(name, number) for number in range(1200))
            stream = block * (20 * 2**20 // len(block))
            ratio = median(cost(*echo) / cost(daemon.socket, daemon.process.pid) for _ in range(5))
            print(f"{name} deltas, bytes per CPU-second: {ratio:.2g} of the echo")


def round_trips(conn, frame, count):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        conn.sendall(frame)
        conn.recv(65536)
        times.append(time.perf_counter() - began)
    return times


def connected(path):
    conn = socket.socket(socket.AF_UNIX)
    conn.connect(str(path))
    return conn


def usage(number):
    return jsonl({"type": "usage", "session": "s", "input_tokens": 5 + number})


def result(content, **fields):
    return jsonl({"type": "tool_result", "tool": "bash", "content": content, **fields})


def round_trip():
    def compare(name, frame, rounds, count, pause_s=0):
        def median_time(conn, first):
            time.sleep(pause_s)
            return median(round_trips(conn, frame(number), 1)[0] for number in range(first, first + count))

        with connected(daemon.socket) as ours, connected(echo) as bare:
            pairs = [[median_time(conn, count * done) for conn in (ours, bare)] for done in range(rounds)]
        ratio, taken = median(a / b for a, b in pairs), median(a for a, _ in pairs)
        print(f"Round trip, {name}: {ratio:.2f} of the echo ({1e6 * taken:.0f} us)")

    with running() as daemon, echoing() as (echo, _):
        for source in ("Anthropic SSE", "Chat JSONL"):
            compare(source, partial(delta, source), 40, 100)
        compare("a small tool result", lambda number: result("3 passed"), 40, 100)
        compare("a usage event in a burst", usage, 40, 100)
        # These two are stored before their replies. They come a model call apart, so each finds the caches cold.
        compare("a lone usage event", usage, 60, 1, pause_s=0.1)
        compare("a 1 KB result with a call id", lambda number: result(log_of(16), id=number), 60, 1, pause_s=0.1)


def summarise_logs(path, megabytes):
    frames = [jsonl({"type": "tool_result", "content": log_of(megabytes * 16000, f"job{n}")}) for n in range(8)]
    times = []
    for frame in frames:
        began = time.perf_counter()
        assert len(exchange(path, frame)) < 10000
        times.append(time.perf_counter() - began)
    return median(times)


def stall():
    with running() as daemon, ProcessPoolExecutor(1) as other, connected(daemon.socket) as conn:
        for megabytes in (3, 10, 30):
            jobs, times = other.submit(summarise_logs, daemon.socket, megabytes), []
            while not jobs.done():
                times += round_trips(conn, delta("Chat JSONL"), 1)
                time.sleep(0.001)
            longest, job = max(times), jobs.result()
            print(
                f"Longest stall beside {megabytes} MB logs: {longest / job:.2f} of one job "
                f"({1000 * longest:.0f} ms of {1000 * job:.0f} ms; p99 {1000 * quantiles(times, n=100)[98]:.1f} ms)"
            )


def send_logs_until(path, deadline, name):
    text, number = log_of(32000)[:2_000_000], 0
    while time.time() < deadline:
        exchange(path, jsonl({"type": "tool_result", "session": name, "content": f"{name} {number}\n{text}"}))
        number += 1
    return number


def small_outputs_while(conn, going_on):
    times = []
    while going_on():
        text = f"{time.time()}\n{log_of(200)}"
        began = time.perf_counter()
        assert conn.tier(text, session="small") != text
        times.append(time.perf_counter() - began)
        time.sleep(0.02)
    return times


def fairness():
    with running() as daemon, daemon.connect() as conn, ProcessPoolExecutor(8) as others:
        until = time.time() + 2
        alone = median(small_outputs_while(conn, lambda: time.time() < until))
        jobs = [others.submit(send_logs_until, daemon.socket, time.time() + 8, f"job{n}") for n in range(8)]
        times = small_outputs_while(conn, lambda: not any(job.done() for job in jobs))
        print(
            f"A 12 KB output beside eight connections of 2 MB logs: {median(times) / alone:.1f} of its time alone "
            f"({1000 * alone:.1f} ms), {quantiles(times, n=20)[-1] / alone:.1f} at p95; "
            f"{sum(job.result() for job in jobs)} logs done"
        )
    with running() as daemon, ProcessPoolExecutor(1) as other, connected(daemon.socket) as conn:
        frame = b'{"type":"tool_result","content":[%s{}]}\n' % (b"{}," * 7_000_000)
        job, times = other.submit(exchange, daemon.socket, frame), []
        while not job.done():
            times += round_trips(conn, delta("Chat JSONL"), 1)
            time.sleep(0.001)
        print(
            f"Longest stall beside a 20 MB frame of tiny values: {1000 * max(times):.0f} ms; "
            f"peak memory {memory_mib(daemon.process.pid, 'VmHWM'):.0f} MiB"
        )


def idle():
    with running("") as daemon:
        time.sleep(3)
        pid = daemon.process.pid
        print(f"Idle memory: {memory_mib(pid, 'VmRSS'):.1f} MiB")
        many_outputs(daemon, 200)
        time.sleep(5)
        before = cpu_s(pid)
        time.sleep(5)
        print(
            f"After 200 outputs: {memory_mib(pid, 'VmRSS'):.1f} MiB, {100 * (cpu_s(pid) - before) / 5:.1f}% of a core"
        )


def timed_exchange(daemon, data):
    began = time.perf_counter()
    daemon.exchange(data)
    return time.perf_counter() - began


def one_frame(daemon, megabytes):
    return timed_exchange(daemon, jsonl({"type": "tool_result", "content": log_of(megabytes * 16000)}))


def many_outputs(daemon, count):
    return timed_exchange(
        daemon, jsonl(*({"type": "tool_result", "content": log_of(tag=f"j{n}")} for n in range(count)))
    )


def many_connections(daemon, count):
    began = time.perf_counter()
    with ExitStack() as stack:
        for conn in [stack.enter_context(Connection(daemon.socket)) for _ in range(count)]:
            conn.usage(5)
        return time.perf_counter() - began


def scaling():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    for load, small in ((one_frame, 5), (many_outputs, 500), (many_connections, 300)):
        costs = []
        for amount in (small, 10 * small):
            with running() as daemon:
                many_outputs(daemon, 1)
                costs.append((load(daemon, amount), memory_mib(daemon.process.pid, "VmHWM")))
        (time_1, peak_1), (time_10, peak_10) = costs
        print(
            f"{load.__name__} from {small} to {10 * small}: time x{time_10 / time_1:.1f}, "
            f"peak memory x{peak_10 / peak_1:.1f} ({peak_10:.0f} MiB)"
        )


def reload():
    text, delays = log_of(40), []
    with running("") as daemon, daemon.connect() as conn:
        for enabled in ["false", "true"] * 15:
            time.sleep(0.13)
            daemon.config.with_suffix(".new").write_text(f"[tiers]\nenabled = {enabled}")
            os.replace(daemon.config.with_suffix(".new"), daemon.config)
            began = time.perf_counter()
            while (conn.tier(text) == text) == (enabled == "true"):
                time.sleep(0.002)
            delays.append(time.perf_counter() - began)
    print(f"A saved config takes effect in {1000 * median(delays):.0f} ms, at worst {1000 * max(delays):.0f} ms")


if __name__ == "__main__":
    every = (throughput, round_trip, stall, fairness, idle, scaling, reload)
    parts = {part.__name__.replace("_", "-"): part for part in every}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
