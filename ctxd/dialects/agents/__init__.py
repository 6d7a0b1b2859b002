"""The streams and transcripts of coding agents."""
