"""The ways by which a conversation reaches an engine."""

import json

from msgspec.structs import replace

from ctxd.agents import AGENTS, HOOKED, REPLAYABLE, answer_hook
from ctxd.apis import APIS, SHAPES, read_request
from ctxd.report.transcript_files import TranscriptFile
from ctxd.streams import Reader
from tests.conformance import agents, apis
from tests.conformance.conversation import SESSION
from tests.harness import jsonl

# The APIs whose histories ctxd cuts. The others are only read, as a stream.
CUT_APIS = [api.name for api in APIS if api.shape in SHAPES.values()]
# Codex's hooks hear of the commands inside a script and never of the script, so they tell of other calls.
HOOKED_AGENTS = [name for name in HOOKED if name != "codex"]


async def send_frames(engine, frames):
    reader = Reader()
    for frame in frames:
        for event in reader.read(frame):
            await engine.submit(event, SESSION)


async def send_history(engine, body, **fields):
    """The request as it would go to the model."""
    request = read_request(json.dumps(body).encode())
    outcome = await engine.submit(replace(request.history, **fields), SESSION)
    return body if outcome.messages is None else json.loads(request.rewritten(outcome.messages))


def save(agent, turns, home):
    file = home / ".agent/tmp/shop/chats/session.jsonl"
    file.parent.mkdir(parents=True)
    file.write_bytes(jsonl(*agents.WRITERS[agent].saved(turns)))
    return file


async def requests(engine, turns, api, home):
    await send_frames(engine, apis.WRITERS[api].requests(turns))


async def histories(engine, turns, api, home):
    for body in apis.WRITERS[api].requests(turns):
        await send_history(engine, body)


async def stream(engine, turns, agent, home):
    await send_frames(engine, agents.WRITERS[agent].stream(turns))


async def transcript(engine, turns, agent, home):
    ((found, _),) = TranscriptFile(save(agent, turns, home)).read()
    for exchange in found.calls:
        for event in (*exchange.given, *exchange.answer):
            await engine.submit(event, SESSION)


async def hooks(engine, turns, agent, home):
    for payload in agents.WRITERS[agent].hooks(turns, save(agent, [], home)):
        await answer_hook(agent, payload, engine)


def all_routes():
    """Each is an agent, a function above, and the API or agent in whose format that function writes."""
    for agent in AGENTS:
        spoken = agents.WRITERS[agent.name].apis if agent.name in agents.WRITERS else ()
        yield from ((agent.name, requests, api) for api in spoken)
        yield from ((agent.name, histories, api) for api in spoken if api in CUT_APIS)
        own = {stream: agent.stream, transcript: agent.name in REPLAYABLE, hooks: agent.name in HOOKED_AGENTS}
        yield from ((agent.name, route, agent.name) for route, is_read in own.items() if is_read)
