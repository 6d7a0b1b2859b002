"""Makes room in a history: what to set aside, what stands in its place, and how to repeat that. No I/O."""
