"""Tells what ctxd did in a live session, or would have done in a saved one."""
