"""The two papers' grids, their published numbers, and the verdicts on their claims."""
