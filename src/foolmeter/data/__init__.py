"""Readers, splits and simulated data."""
