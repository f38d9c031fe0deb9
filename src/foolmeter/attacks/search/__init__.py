"""Attacks that query the model about each input: what they share, and the published ones."""
