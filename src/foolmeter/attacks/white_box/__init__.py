"""The attack that has the audited model's own gradients, and so gives the ceiling."""
