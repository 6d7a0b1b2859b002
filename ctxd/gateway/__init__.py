"""An HTTP gateway to a model API, for agents and programs that have no seam of their own."""
