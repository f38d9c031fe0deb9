"""Generators: their training recipes, and the attack that applies one."""
