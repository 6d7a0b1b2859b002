"""Token deltas as each source writes them, from a token and its number."""

import json


def anthropic(text, number):
    return {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}}


def claude_code(text, number):
    ids = {"session_id": "d865b8f6-e029-4e6e-bdaa-ff097e071107", "parent_tool_use_id": None, "uuid": f"{number:036x}"}
    return {"type": "stream_event", "event": anthropic(text, number), **ids}


def chat(text, number):
    return {
        "id": "chatcmpl-IrEscYAct75Qb2Z8ymDboK40G0sTR",
        "object": "chat.completion.chunk",
        "created": 1798175596,
        "model": "gpt-4o-2024-08-06",
        "choices": [{"index": 0, "delta": {"content": text}, "logprobs": None, "finish_reason": None}],
        "usage": None,
        "obfuscation": "x" * (number % 9),
    }


def responses(text, number):
    place = {"item_id": "msg_Q1SdWQjgZk39la3K1KsCrb5A3vR92dBW", "output_index": 0, "content_index": 0}
    return {"type": "response.output_text.delta", "sequence_number": number, **place, "delta": text, "logprobs": []}


def ollama(text, number):
    message = {"role": "assistant", "content": text}
    return {"model": "qwen3:8b", "created_at": f"2026-01-01T00:00:00.{number:09}Z", "message": message, "done": False}


def gemini(text, number):
    usage = {"promptTokenCount": 5120, "candidatesTokenCount": number + 1, "totalTokenCount": 5121 + number}
    return {
        "candidates": [{"content": {"parts": [{"text": text}], "role": "model"}, "index": 0}],
        "usageMetadata": usage,
        "modelVersion": "gemini-2.5-pro",
        "responseId": "q1SdWQjgZk39la3K1KsCrb5",
    }


def interactions(text, number):
    return {"index": 0, "delta": {"text": text, "type": "text"}, "event_type": "step.delta"}


def bedrock(text, number):
    return {"contentBlockDelta": {"delta": {"text": text}, "contentBlockIndex": 0}}


def opencode(text, number):
    ids = {"sessionID": "ses_d5458542effelkvqfcxxzCrKHi", "messageID": "msg_2aba7ac6d001", "partID": "prt_2aba7b0c1001"}
    return {
        "id": f"evt_{number:026}",
        "type": "message.part.delta",
        "properties": {**ids, "field": "text", "delta": text},
    }


def unknown(text, number):
    return {"type": "token", "n": number, "piece": text}


SOURCES = (anthropic, claude_code, chat, responses, ollama, interactions, bedrock, opencode, unknown)


def framed(frame, sse, spaces=False, newline="\n"):
    payload = json.dumps(frame, separators=None if spaces else (",", ":"), ensure_ascii=spaces)
    if not sse:
        return (payload + newline).encode(errors="backslashreplace")
    name = f"event: {frame['type']}{newline}" if isinstance(frame.get("type"), str) else ""
    return f"{name}data: {payload}{newline}{newline}".encode(errors="backslashreplace")
