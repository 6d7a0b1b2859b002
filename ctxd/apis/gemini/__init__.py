"""Gemini's generateContent and Interactions APIs."""
