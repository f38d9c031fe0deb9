"""Attacks that train a substitute on the model's answers, and their query strategies."""
