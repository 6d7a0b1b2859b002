"""The two ways to reach a delegate. Cancelling either ends all that it started.

A failure's message goes to the log, so it quotes neither the reply, which may echo the output, nor the URL.
"""

import importlib
import ipaddress
import json
import os
import re
import signal
import subprocess
import time
from collections.abc import AsyncIterable, Sequence
from contextlib import suppress
from http import HTTPStatus
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

import anyio
from anyio.abc import Process

from ctxd import paths
from ctxd.budget.overflow import recognise
from ctxd.config import DelegateSettings
from ctxd.errors import CtxdError
from ctxd.formats.fields import mapping, positive

if TYPE_CHECKING:
    import ssl

    import aiohttp

MAX_REPLY_BYTES = 256 * 1024
_PROSE_BYTES_PER_TOKEN = 4
_MOST_TOKENS = 10**8
_MAX_HEADER_BYTES = 2**16
_REFUSED = (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
_BLAMES_TUNING = re.compile(rb"temperature|max_tokens|unsupported|deprecated|context length", re.IGNORECASE)
_THOUGHTS = re.compile(r"\A(?:.*?</think>|\s*<think>.*)", re.DOTALL)
_HINTS = {
    400: "check delegate.model",
    401: "check delegate.api_key_env",
    403: "check delegate.api_key_env",
    404: "check delegate.url and delegate.model",
}


class Written(NamedTuple):
    text: str
    input_tokens: int
    output_tokens: int


_NOTHING = Written("", 0, 0)


class Limits(NamedTuple):
    """What holds an endpoint's answer to its size. Each tuning is tried in turn, and last none."""

    tunings: list[dict[str, int]]
    enough_chars: int  # an answer that the first tuning cuts off sooner is asked for again


class DelegateFailed(CtxdError):
    """The delegate gave no notes. `spent` has the tokens that it is known to have used all the same."""

    def __init__(self, reason: str, retry_after_s: float = 0, spent: Written = _NOTHING) -> None:
        super().__init__(reason)
        self.retry_after_s = retry_after_s
        self.spent = spent


class PromptTooLong(DelegateFailed):
    def __init__(self, reason: str, stated_window: int | None) -> None:
        super().__init__(reason)
        self.stated_window = stated_window


async def ask_command(command: Sequence[str], prompt: str) -> Written:
    try:
        with anyio.CancelScope(shield=True):  # cancelled here, asyncio would kill the command but not its children
            process = await anyio.open_process(
                [os.path.expanduser(command[0]), *command[1:]],
                stderr=subprocess.DEVNULL,
                env=os.environ | {paths.IN_DELEGATE: "1", "CONTEXT_MODE_DISABLED": "1"},
                start_new_session=True,
            )
    except (OSError, ValueError) as error:
        raise DelegateFailed(f"cannot start {command[0]!r}: {getattr(error, 'strerror', error)}") from None
    assert process.stdout
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_attend, process, prompt.encode())
            if (answer := await _bounded(process.stdout)) is None:
                tasks.cancel_scope.cancel()
    finally:
        _kill_group(process)
        with anyio.move_on_after(1, shield=True):
            await process.aclose()
    if answer is None:
        raise DelegateFailed(f"the command printed more than {MAX_REPLY_BYTES:,} bytes")
    if code := process.returncode:
        raise DelegateFailed(f"the command exited with {code}" if code > 0 else f"the command died of signal {-code}")
    return _written(prompt, answer.decode("utf-8-sig", "replace"))


async def _attend(process: Process, prompt: bytes) -> None:
    assert process.stdin
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):  # it need not read its prompt
        await process.stdin.send(prompt)
        await process.stdin.aclose()
    await process.wait()
    _kill_group(process)  # whatever it left running would hold its output open


def _kill_group(process: Process) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


class Endpoint:
    """An OpenAI-compatible endpoint. It is asked with less tuning until its model can answer, then always so."""

    def __init__(self, settings: DelegateSettings) -> None:
        self._settings = settings
        self._first_tuning = 0

    async def ask(self, prompt: str, limits: Limits) -> Written:
        """The answer, with the tokens of every attempt at it."""
        request: dict[str, object] = {"messages": [{"role": "user", "content": prompt}], "stream": False}
        if self._settings.model:
            request["model"] = self._settings.model
        written = _NOTHING
        for number, tuning in list(enumerate([*limits.tunings, {}]))[self._first_tuning :]:
            response, reply = await _post(self._settings, request | tuning)
            if tuning and response.status in _REFUSED and _BLAMES_TUNING.search(reply):
                continue
            if response.status != HTTPStatus.OK:
                raise _refusal(response, reply, written)
            (text, read, wrote), cut_short = _completion(prompt, reply)
            written = Written(text, written.input_tokens + read, written.output_tokens + wrote)
            if number == 0 and cut_short and len(text) < limits.enough_chars:  # the tokens went on thought
                continue
            self._first_tuning = number
            break
        return written


def _refusal(response: "aiohttp.ClientResponse", reply: bytes, spent: Written) -> DelegateFailed:
    status = response.status
    if overflow := recognise(reply.decode(errors="replace"), status=status):
        return PromptTooLong(f"HTTP {status}; the prompt is too long for the model's window", overflow.window)
    hint = "redirects are not followed, so set delegate.url to their target" if status // 100 == 3 else None
    reason = "; ".join(filter(None, [f"HTTP {status}", _HINTS.get(status, hint)]))
    return DelegateFailed(reason, _seconds_in(response.headers.get("retry-after", "")), spent)


def _completion(prompt: str, reply: bytes) -> tuple[Written, bool]:
    """The answer, and whether the token limit cut it short."""
    try:
        completion = json.loads(reply)
        choice = completion["choices"][0]
        content = choice["message"].get("content") or ""
        text = content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DelegateFailed("the reply is not a chat completion") from None
    written = _written(prompt, text, completion.get("usage"))
    if choice["message"].get("tool_calls"):
        raise DelegateFailed("the answer was a tool call", spent=written)
    return written, choice.get("finish_reason") == "length"


def _written(prompt: str, answer: str, usage: object = None) -> Written:
    """The answer without its thoughts. Tokens that `usage` does not state are estimated."""

    def tokens(field: str, text: str) -> int:
        if (stated := positive(mapping(usage).get(field))) and stated <= _MOST_TOKENS:
            return stated
        return round(len(text.encode(errors="replace")) / _PROSE_BYTES_PER_TOKEN)

    return Written(_THOUGHTS.sub("", answer), tokens("prompt_tokens", prompt), tokens("completion_tokens", answer))


def _seconds_in(retry_after: str) -> float:
    """The header holds a number of seconds or a date."""
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


async def _post(settings: DelegateSettings, request: dict[str, object]) -> tuple["aiohttp.ClientResponse", bytes]:
    authorization = _authorization(settings.api_key_env)
    tls = await anyio.to_thread.run_sync(_load_http, abandon_on_cancel=True)
    import aiohttp
    from yarl import URL

    from ctxd.engine.network import Unreachable, cause_of, proxy_for

    try:
        url = URL(_completions_url(settings.url or ""))
        has_login = url.user or url.password  # which is sent in the key's place
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(ssl=tls),
                timeout=aiohttp.ClientTimeout(),  # the caller's deadline is the only one
                auto_decompress=False,  # so that the size limit is real
                max_field_size=_MAX_HEADER_BYTES,
            ) as client,
            client.post(
                url,
                json=request,
                headers={"accept-encoding": "identity"} | ({} if has_login else authorization),
                proxy=None if _is_local(url.host or "") else proxy_for(url),  # a local model's prompts stay here
                allow_redirects=False,
            ) as response,
        ):
            reply = await _bounded(response.content.iter_any())
    except Exception as error:  # sockets, TLS, proxies and URLs each raise their own, with the URL in the text
        cause = error if isinstance(error, Unreachable) else cause_of(error)
        raise DelegateFailed(f"the request to delegate.url failed ({cause})") from None
    if reply is None:
        raise DelegateFailed(f"the reply is larger than {MAX_REPLY_BYTES:,} bytes")
    return response, reply


def _authorization(variable: str | None) -> dict[str, str]:
    if not variable:
        return {}
    if key := os.environ.get(variable, "").strip():
        return {"authorization": f"Bearer {key}"}
    # Not named, because people paste the key itself into this setting.
    raise DelegateFailed("the variable that delegate.api_key_env names is not set in the daemon's environment")


def _completions_url(url: str) -> str:
    parts = urlsplit(url.strip())
    base = parts.path.rstrip("/")
    path = base if base.endswith("/chat/completions") else f"{base or '/v1'}/chat/completions"
    return parts._replace(path=path).geturl()


def _load_http() -> "ssl.SSLContext":
    """Runs in a thread: the import and the certificates take some tenths of a second."""
    import ssl

    importlib.import_module("ctxd.engine.network")
    return ssl.create_default_context()


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


async def _bounded(chunks: AsyncIterable[bytes]) -> bytes | None:
    """All the chunks, or None when they are too much."""
    data = bytearray()
    async for chunk in chunks:
        data += chunk
        if len(data) > MAX_REPLY_BYTES:
            return None
    return bytes(data)
