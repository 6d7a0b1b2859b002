"""Anthropic Messages, OpenAI Chat Completions and Ollama, whose histories are one shape."""
