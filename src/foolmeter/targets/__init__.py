"""Adapters for the models that users bring."""
