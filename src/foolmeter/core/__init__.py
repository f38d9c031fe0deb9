"""The parts that all others build on, such as constraints, the oracle and the training loop."""
