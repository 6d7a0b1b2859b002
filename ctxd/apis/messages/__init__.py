"""Anthropic Messages, OpenAI Chat Completions and Ollama, whose histories are one shape."""

from ctxd.apis.api import Api, RequestFields
from ctxd.apis.messages import anthropic, chat, limits, ollama
from ctxd.apis.messages.shape import MESSAGES

ANTHROPIC = Api(
    name="anthropic",
    request=RequestFields(
        history="messages",
        prompt=("system", "tools"),
        instructions=lambda request: request.get("system"),
        output_limits=(("max_tokens",),),
        cache_marks=("cache_control",),
        server_state=("thread",),
        asks_for_trimming=lambda request: bool(request.get("context_management")),
    ),
    replies=anthropic.Anthropic,
    words=anthropic.words,
    shape=MESSAGES,
    limits=limits.of_claude,
    turn_path="(?:/v1)?/messages",
    side_path="(?:/v1)?/messages/count_tokens",
    has_local_servers=True,
    error_body=anthropic.error_body,
    ending_fields=("usage", "error"),
    announcements=(r'"type"\s*:\s*"(?:message_start|ping)"',),
)
CHAT = Api(
    name="chat",
    request=RequestFields(
        history="messages",
        prompt=("tools", "functions", "response_format"),
        output_limits=(("max_tokens",), ("max_completion_tokens",)),
        cache_marks=("prompt_cache_options",),
        cache_lifetime="prompt_cache_retention",
        asks_for_trimming=lambda request: bool(request.get("transforms")),  # OpenRouter
    ),
    replies=chat.Chat,
    words=chat.words,
    shape=MESSAGES,
    turn_path="(?:/v1)?/chat/completions",
    has_local_servers=True,
    ending_fields=("usage", "finish_reason", "error"),
    announcements=(
        r'"delta"\s*:\s*\{(?>[\s,]|"role"\s*:\s*"assistant"|"\w+"\s*:\s*(?:""|null|\[\]))*+\}',
        r'"choices"\s*:\s*\[\s*\]',  # Azure opens with its filter's verdict on the prompt
    ),
)
OLLAMA = Api(
    name="ollama",
    request=RequestFields(
        history="messages",
        prompt=("tools",),
        output_limits=(("options", "num_predict"),),
        window=("options", "num_ctx"),
    ),
    replies=ollama.Ollama,
    words=ollama.words,
    shape=MESSAGES,
    turn_path="/api/chat",
    has_local_servers=True,
    error_body=lambda _, message: {"error": message},
    ending_fields=("done", "error"),
)
