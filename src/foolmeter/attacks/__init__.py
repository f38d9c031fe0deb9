"""Attacks. They reach the model through an `Oracle` alone, and only propose perturbations."""
