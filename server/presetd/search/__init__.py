"""Ranks texts for a query, by words and by meaning."""
