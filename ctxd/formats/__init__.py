"""What the readers of every API and agent share. It knows none of them."""
