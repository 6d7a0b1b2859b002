"""The model APIs that ctxd knows. Each is a folder, and an entry in APIS. All else here is derived from that."""

from ctxd.apis import bedrock, gemini, messages, responses
from ctxd.apis.api import Addressee, Limits
from ctxd.apis.bedrock.shape import BEDROCK
from ctxd.apis.gemini.shape import GEMINI
from ctxd.apis.messages.rules import is_other_makers
from ctxd.apis.messages.shape import MESSAGES
from ctxd.apis.request import Request, RequestReader
from ctxd.apis.responses.shape import RESPONSES
from ctxd.formats.fields import Json
from ctxd.formats.slots import SlotShape

# Where a frame or a message could be either of two APIs', the earlier one is asked first.
APIS = (
    messages.ANTHROPIC,
    messages.CHAT,
    messages.OLLAMA,
    gemini.GENERATE_CONTENT,
    gemini.INTERACTIONS,
    responses.API,
    bedrock.API,
)

SHAPES = {api.shape.name: api.shape for api in APIS if isinstance(api.shape, SlotShape)}
REQUESTS = RequestReader(APIS)
read_request = REQUESTS.read


def out_of_envelope(frame: Json) -> Json:
    """The reply inside this frame of a response, or else the frame itself."""
    return next(filter(None, (api.enveloped(frame) for api in APIS if api.enveloped)), frame)


def known_limits(to: Addressee) -> Limits:
    """The least of each measure."""
    stated = (each for api in APIS if api.limits for each in api.limits(to).items())
    return dict(sorted(stated, reverse=True))


__all__ = [
    "APIS",
    "BEDROCK",
    "GEMINI",
    "MESSAGES",
    "REQUESTS",
    "RESPONSES",
    "SHAPES",
    "Request",
    "is_other_makers",
    "known_limits",
    "out_of_envelope",
    "read_request",
]
