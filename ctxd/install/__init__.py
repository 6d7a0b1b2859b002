"""Changes to a user's files that can be previewed, repeated and undone."""
