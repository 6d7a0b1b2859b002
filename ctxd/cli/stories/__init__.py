"""Shows the stories of `ctxd replay` and `ctxd report`: as text, as JSON and as a page."""
