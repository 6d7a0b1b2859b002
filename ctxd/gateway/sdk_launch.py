"""Any program that takes its model's address from the usual variables."""

from urllib.parse import urlsplit

from ctxd.agents.launching import Launch, WrapOptions
from ctxd.agents.upstreams import checked_upstream, fixed

_WITH_VERSION = ("OPENAI_BASE_URL", "OPENAI_API_BASE")
_WITHOUT_VERSION = ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST")


def launch(upstream: str, options: WrapOptions) -> Launch:
    """OpenAI's SDKs want `/v1` in the address and the others add it, so the upstream may be given either way."""
    parts = urlsplit(checked_upstream(upstream))
    root = parts.path.removesuffix("/v1")
    version = "/v1" if parts.path != root or not root else ""
    variables = dict.fromkeys(_WITH_VERSION, options.gateway + version) | dict.fromkeys(
        _WITHOUT_VERSION, options.gateway
    )
    return Launch(options.arguments, fixed(parts._replace(path=root).geturl()), variables)
