"""Where a gateway listens, its secret, and what else it is started with. This loads no HTTP library."""

import ipaddress
import os
import secrets
import socket
import tempfile
from contextlib import suppress

from msgspec import Struct

from ctxd.agents.upstreams import ChooseLimit, ChooseUpstream
from ctxd.errors import ConfigError
from ctxd.store.files import explained, make_private_folder

SECRET_FILE = "gateway.secret"
_SECRET_BYTES = 16


class Settings(Struct, frozen=True):
    secret: str
    upstream: ChooseUpstream
    agents_folder: str | None = None  # of the one agent that it serves
    own_folder: str | None = None  # for any other caller that states none
    limit: ChooseLimit | None = None
    secret_header: str | None = None  # its value begins with the secret, which is then not in the path
    program: str | None = None  # that it serves, where `ctxd wrap` started one


def listen(address: str = "0") -> socket.socket:
    """`address` is PORT or HOST:PORT. Raises ConfigError."""
    host, _, port = address.strip().rpartition(":")
    try:
        ip = ipaddress.ip_address("127.0.0.1" if host.lower() in ("", "localhost") else host.strip("[]"))
        if not ip.is_loopback:
            raise ConfigError(f"--listen {address}: the gateway listens on loopback only, such as 127.0.0.1:{port}")
        family = socket.AF_INET6 if ip.version == 6 else socket.AF_INET
        if not 0 <= int(port) <= 65535:
            raise ValueError
        return socket.create_server((str(ip), int(port)), family=family, backlog=socket.SOMAXCONN)
    except ValueError:
        raise ConfigError(f"--listen {address}: expected a port or a loopback address, as in 127.0.0.1:8400") from None
    except OSError as error:
        raise ConfigError(f"cannot listen on {address}: {os.strerror(error.errno or 0)}") from None


def base_url(listener: socket.socket, secret: str) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}/{secret}" if ":" in host else f"http://{host}:{port}/{secret}"


def new_secret() -> str:
    return secrets.token_hex(_SECRET_BYTES)


def kept_secret(store: str) -> str:
    """The secret in the store's folder, made on first use. Of two gateways that start at once, the first wins."""
    path = os.path.join(store, SECRET_FILE)
    with explained(f"keep the gateway's secret in {path}"):
        if not os.path.exists(path):
            make_private_folder(store)
            with tempfile.NamedTemporaryFile("w", dir=store) as draft, suppress(FileExistsError):
                print(new_secret(), file=draft, flush=True)
                os.fsync(draft.fileno())
                os.link(draft.name, path)
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            secret = file.read(256).strip()
    if len(secret) < 2 * _SECRET_BYTES or not (secret.isascii() and secret.isalnum()):
        raise ConfigError(f"{path} is damaged; delete it, and the gateway makes a new secret")
    return secret
