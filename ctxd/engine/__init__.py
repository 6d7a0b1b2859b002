"""Handles every edge's events. It is the only package that joins sessions, the store and the workers."""
