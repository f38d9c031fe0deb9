"""What every other part builds on: domains, constraints, the oracle and the training loop."""
