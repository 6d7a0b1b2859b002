"""What the delegate's requests and the gateway's share: the choice of a proxy, and safe words for a failure.

It loads the HTTP library, so the daemon imports it only when it has a request to make.
"""

import ipaddress
import os
from urllib.request import getproxies_environment

import aiohttp
from yarl import URL

from ctxd.errors import CtxdError


class Unreachable(CtxdError):
    """The message names the cause and at most the host, and holds no path, query or header."""


def cause_of(error: BaseException) -> str:
    """Never the error's own text, which may quote a URL with a key in it."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return "its certificate is not trusted; name its CA's file in SSL_CERT_FILE"
    if isinstance(error, aiohttp.ClientSSLError):
        return "the TLS handshake failed"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the name is not known"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, TimeoutError):
        return "timed out"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    if isinstance(error, aiohttp.ServerDisconnectedError | aiohttp.ClientPayloadError):
        return "it closed the connection"
    return type(error).__name__


def proxy_for(url: URL) -> str | None:
    """The environment's proxy for this URL. Raises Unreachable.

    aiohttp's own `trust_env` would also add credentials from ~/.netrc, and visit a thread for each request.
    """
    proxies = getproxies_environment()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or any(_exempts(entry.strip().lower(), url) for entry in proxies.get("no", "").split(",")):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise Unreachable(f"the proxy for {url.scheme} is not an HTTP proxy, the only kind that ctxd can use")
    return proxy


def _exempts(entry: str, url: URL) -> bool:
    """An entry of NO_PROXY is `*`, a network, an address or a domain. The standard library knows only some of these."""
    host = url.raw_host or ""
    entry = entry.removeprefix(f"{url.scheme}://").rstrip("/")
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        domain = entry.removesuffix(f":{url.port}").lstrip("*.").strip("[]")
        return entry == "*" or (bool(domain) and f".{host}".endswith(f".{domain}"))
