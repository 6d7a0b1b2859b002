"""What `ctxd doctor` finds out about the daemon's gateway: whether it listens, and whether it reaches each upstream."""

import http.client
import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import msgspec

from ctxd import paths
from ctxd.client import wire
from ctxd.config import Config
from ctxd.engine.snapshot import GatewayHealth, Snapshot, UpstreamHealth
from ctxd.errors import CtxdError
from ctxd.gateway import addresses, configured

_ANSWER_S = 15  # longer than the gateway tries to connect, so that it can say why it could not
_MAX_ERROR_BYTES = 4096
_OF_THE_NETWORK = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")

Check = tuple[str, Callable[[], str]]  # a label, and what gives the finding or raises CtxdError


def health(socket: str) -> GatewayHealth | None:
    """None unless a daemon answers that has a gateway."""
    state = _state(socket)
    return state.daemon.gateway if state and state.daemon else None


def checks(config: Config) -> list[Check]:
    """The upstreams are all asked at once, and only through a port that the daemon says is its own."""
    state = _state(config.daemon.socket)
    gateway = state.daemon.gateway if state and state.daemon else None
    found: list[Check] = [("gateway", lambda: _listening(config, state is not None, gateway))]
    if state and gateway and gateway.address and gateway.upstreams:
        pool = ThreadPoolExecutor(len(gateway.upstreams))
        for name, upstream in gateway.upstreams.items():
            found.append(("upstream", pool.submit(_reached, gateway.address, state.store.dir, name, upstream).result))
    return found


def _state(socket: str) -> Snapshot | None:
    try:
        return msgspec.convert(wire.request(socket, {"type": "ctxd.status", "limit": 0})["status"], Snapshot)
    except (CtxdError, msgspec.ValidationError):
        return None


def _listening(config: Config, has_daemon: bool, gateway: GatewayHealth | None) -> str:
    if not gateway:
        if not config.gateway.is_set:
            return "none is configured; an editor's agent needs [gateway] in the config file"
        why = "the daemon has not read this [gateway]; restart it" if has_daemon else "the daemon is not running"
        raise CtxdError(f"it is not listening, since {configured.first_problem(config.gateway) or why}")
    if gateway.problem:
        raise CtxdError(f"{gateway.problem}; the daemon tries again each second")
    if not gateway.upstreams:
        return f"listens on {gateway.address}, but has no [gateway.upstreams] yet"
    return f"listens on {gateway.address}; `ctxd gateway --url NAME` prints an upstream's base URL"


def _reached(address: str, store: str, name: str, upstream: UpstreamHealth) -> str:
    """Asks for /models. No key is sent and not every API has that path, so a refusal counts as an answer."""
    if upstream.problem:
        raise CtxdError(upstream.problem)
    secret = addresses.secret_for(name, addresses.kept_secret(store))
    try:
        with closing(http.client.HTTPConnection(address, timeout=_ANSWER_S)) as conn:
            conn.request("GET", f"/{secret}/models")
            response = conn.getresponse()
            body = response.read(_MAX_ERROR_BYTES) if response.status >= 400 else b""
    except (OSError, http.client.HTTPException):
        raise CtxdError(f"{name}: {upstream.origin} gave no answer within {_ANSWER_S} s{_hint()}") from None
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        if (message := json.loads(body)["error"]["message"]).startswith("ctxd: "):
            raise CtxdError(f"{name}: {message.removeprefix('ctxd: ')}{_hint()}")
    if response.status >= 500 and response.status != 501:
        raise CtxdError(f"{name}: {upstream.origin} answers with the error {response.status}")
    doubt = ", but has no /models; check the path of its URL, such as /v1" * (response.status == 404)
    return f"{name}: {upstream.origin} answers through the gateway{doubt}"


def _hint() -> str:
    if not (names := [name for name in os.environ if name.upper() in _OF_THE_NETWORK]):
        return ""
    file = f"{paths.config_home()}/ctxd/environment"
    return f"; a service has this shell's {', '.join(names)} only if you add that to {file}"
