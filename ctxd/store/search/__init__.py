"""Finds words in the stored texts, through an index of its own that is safe to delete."""
