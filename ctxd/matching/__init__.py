"""Finds the passages that answer a question or some keywords. No I/O."""
