"""Reads the sessions that coding agents save, into the events that ctxd would have seen live."""
