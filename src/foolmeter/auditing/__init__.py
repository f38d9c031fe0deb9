"""Plan an audit, carry out its tasks, and compile its results."""
