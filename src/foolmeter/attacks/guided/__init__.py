"""Our own per-input attack."""
