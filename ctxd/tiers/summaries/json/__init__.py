"""JSON: finding it in an output, laying its records out as tables, and choosing from it."""
