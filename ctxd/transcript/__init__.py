"""A session's transcript: who said what, and each call with its outcome, in one file that only grows. No I/O."""
