"""How llama.cpp, vLLM and Ollama state their window."""

import re
from typing import Protocol

from ctxd.formats.fields import Json, mapping, objects, positive, string

_NUM_CTX = re.compile(r"^num_ctx\s+(\d{1,9})\s*$", re.MULTILINE)


class Server(Protocol):
    may_know_soon: bool  # its answer is not worth remembering

    async def json(self, path: str, body: Json | None = None) -> Json:
        """Its answer to a GET, or with a body to a POST. Empty for an answer that is an error or no object."""


def listed_model(listing: Json, model: str | None = None) -> Json:
    """In `/v1/models` of llama.cpp or vLLM. A server with one model answers to any name."""
    served = [entry for _, entry in objects(listing.get("data"))]
    if len(served) == 1:
        return served[0]
    return next((entry for entry in served if model and entry.get("id") == model), {})


def listed_window(entry: Json) -> int | None:
    return positive(mapping(entry.get("meta")).get("n_ctx")) or positive(entry.get("max_model_len"))


async def ask_for_window(server: Server, model: str) -> int | None:
    listed = listed_window(listed_model(await server.json("/v1/models"), model))
    return listed or await _of_ollama(server, model) or await _in_props(server)


async def _in_props(server: Server) -> int | None:
    """llama.cpp, before its list of models held the window."""
    return positive(mapping((await server.json("/props")).get("default_generation_settings")).get("n_ctx"))


async def _of_ollama(server: Server, model: str) -> int | None:
    """Until a model is loaded, Ollama knows its window only if the Modelfile sets one."""
    running = await server.json("/api/ps")
    if "models" not in running:
        return None
    for _, entry in objects(running["models"]):
        if {model, f"{model}:latest"} & {string(entry.get("name")), string(entry.get("model"))}:
            return positive(entry.get("context_length"))
    server.may_know_soon = True
    shown = await server.json("/api/show", {"model": model})
    found = _NUM_CTX.search(string(shown.get("parameters")))
    return int(found[1]) if found else None
