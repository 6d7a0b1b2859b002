"""Gemini's generateContent and Interactions APIs."""

from ctxd.apis.api import Api, RequestFields
from ctxd.apis.gemini import interactions, limits, replies, shape

_MODEL = "/(?:models/(?P<model>[^/:]+)|[^/:]+)"

GENERATE_CONTENT = Api(
    name="gemini",
    request=RequestFields(
        history="contents",
        prompt=("systemInstruction", "system_instruction", "tools", "toolConfig"),
        instructions=shape.instructions,
        output_limits=tuple(
            (config, key)
            for config in ("generationConfig", "generation_config")
            for key in ("maxOutputTokens", "max_output_tokens")
        ),
        envelopes=("request", "generateContentRequest"),  # with a Google login, and in a count of tokens
    ),
    replies=replies.Gemini,
    words=replies.words,
    enveloped=replies.enveloped,
    shape=shape.GEMINI,
    owns=lambda content: "parts" in content,
    limits=limits.of_gemini,
    turn_path=f"{_MODEL}:(?:generateContent|streamGenerateContent)",
    side_path=f"{_MODEL}:countTokens",
    error_body=replies.error_body,
    ending_fields=("usageMetadata", "finishReason", "error"),
)
INTERACTIONS = Api(
    name="interactions",
    request=RequestFields(history="input", history_may_be_text=True),
    replies=interactions.Interactions,
    shape=interactions.step_events,
    owns=interactions.is_step,
)
