"""A context daemon for LLM agents. The names in `__all__` are the whole public API."""

__version__ = "0.3.0"
__all__ = ["AsyncClient", "Client", "ContextOverflow", "CtxdError", "DaemonUnavailable", "MissingOriginal", "Signal"]

# Every hook call runs this file, so it imports nothing, not even `typing`, until a name is asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ctxd.client.asynchronous import AsyncClient
    from ctxd.client.blocking import Client
    from ctxd.client.signals import ContextOverflow, Signal
    from ctxd.errors import CtxdError, DaemonUnavailable, MissingOriginal
else:
    _MODULES = {
        "AsyncClient": "ctxd.client.asynchronous",
        "Client": "ctxd.client.blocking",
        "ContextOverflow": "ctxd.client.signals",
        "CtxdError": "ctxd.errors",
        "DaemonUnavailable": "ctxd.errors",
        "MissingOriginal": "ctxd.errors",
        "Signal": "ctxd.client.signals",
    }

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module 'ctxd' has no attribute {name!r}")
        return getattr(__import__(_MODULES[name], fromlist=[name]), name)

    def __dir__():
        return [*__all__, "__version__"]
