"""What providers and model servers are known to say, from their docs, their source or their users' reports.

Each pattern is matched against an error in lower case, with spaces for underscores and no thousands separators.
"""

from typing import NamedTuple


class Wording(NamedTuple):
    provider: str
    pattern: str


OVERFLOWS = (
    Wording("Anthropic", r"prompt is too long: (\d+ tokens )?> \d"),
    Wording("Anthropic", r"input length and max tokens exceed context limit"),
    Wording("Anthropic, Bedrock, Z.ai", r"model context window exceeded"),
    Wording("Apple Foundation Models", r"provided \d+ tokens, but the maximum allowed is"),
    Wording("Bedrock", r"input is too long for requested model"),
    Wording("Bedrock", r"prompt tokens \(\d+\) exceed model maximum"),
    Wording("Cerebras", r"current length is \d+ while limit is"),
    Wording("Codex", r"ran out of room in the model's context window"),
    Wording("Cohere", r"too many tokens: (total number of tokens|size limit exceeded)"),
    Wording("Copilot", r"prompt token count of \d+ exceeds the limit"),
    Wording("CoreWeave", r"accepts at most \d+ combined input and output tokens"),
    Wording("DashScope", r"range of (input|total) length should be"),
    Wording("Gemini", r"input token count (\(\d+\) )?exceeds the maximum number of tokens"),
    Wording("GitHub Models", r"request body too large for \S+ model"),
    Wording("Groq, OpenAI", r"reduce the length of the messages"),
    Wording("llama.cpp", r"exceeds the available context size"),
    Wording("llama.cpp", r"input prompt is too big compared to kv size"),
    Wording("LlamaIndex", r"available context size -\d+ was not non-negative"),
    Wording("LM Studio", r"tokens to keep from the initial prompt is greater than the context length"),
    Wording("MiniMax", r"context window exceeds limit"),
    Wording("Mistral", r"too large for model with \d+ maximum context length"),
    Wording("Moonshot", r"exceeded model token limit|model max length exceeded"),
    Wording("Ollama", r"input length exceeds the context length|exceeded max context length"),
    Wording("OpenAI", r"input exceeds the context window"),
    Wording("OpenAI", r"input tokens exceed the configured limit"),
    Wording("OpenAI, Azure, DeepSeek, OpenRouter, vLLM", r"(model|endpoint)'s maximum context length is \d+ tokens"),
    Wording("OpenVINO", r"may only process prompts or hold chat history up to"),
    Wording("TGI", r"inputs (must have less than \d+ tokens|tokens \+ max new tokens must be <=)"),
    Wording("Vertex", r"input token count is \d+ but model only supports up to"),
    Wording("vLLM", r"is longer than the maximum model length"),
    Wording("vLLM", r"max tokens must be at least 1, got -\d\d"),  # its default is the window less the prompt
    Wording("Volcengine", r"total tokens of image and text exceed max message tokens"),
    Wording("xAI", r"maximum prompt length is \d"),
    Wording("Zhipu", r"prompt 超长|prompt exceeds max length"),
)

# Errors about something else that have the words of an overflow. These are tried first.
LOOK_ALIKES = (
    Wording("Anthropic", r"max tokens: \d+ > \d+"),
    Wording("Azure", r"maximum length of \d+ items"),
    Wording("Bedrock", r"too many tokens[^.]{0,80}please wait"),
    Wording("Bedrock", r"description (input )?is too long"),
    Wording("Copilot", r"exceeded your copilot token usage"),
    Wording("OpenAI", r"(string|array) too long"),
    Wording("OpenAI", r"enqueued token limit"),
    Wording("vLLM", r"when initializing the engine|derived max model len"),
)

# Error codes that settle the matter whatever the message says.
OVERFLOW_CODES = (
    Wording("OpenAI, Azure, Groq", r"context length exceeded"),
    Wording("Anthropic, Bedrock, LiteLLM", r"context window exceeded"),
    Wording("Apple Foundation Models", r"context size exceeded"),
    Wording("Claude Code", r"prompt too long"),
    Wording("ds4", r"context exceeded"),
    Wording("llama.cpp", r"exceed context size"),
    Wording("opencode", r"context overflow"),
)
