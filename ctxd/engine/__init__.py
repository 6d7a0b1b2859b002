"""The one door to ctxd's work, and the only package that joins sessions, the store and the workers."""
