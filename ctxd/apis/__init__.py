"""How each model API writes a conversation: its messages read as turns, and changes written back validly."""

from ctxd.apis.request import BEDROCK, GEMINI, MESSAGES, RESPONSES, Request, is_broken_request, read_request

__all__ = ["BEDROCK", "GEMINI", "MESSAGES", "RESPONSES", "Request", "is_broken_request", "read_request"]
