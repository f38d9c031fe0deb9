"""Defences: what stands in front of a model, how it is trained, and adversarial training."""
