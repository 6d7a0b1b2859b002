"""The model APIs: their requests and their responses."""
