"""The Unix socket in front of the engine, and the life of the service."""
