"""Attacks that learn a substitute from labels: one loop, and a file for each query strategy."""
