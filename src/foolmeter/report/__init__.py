"""Pages, figures and summaries. They read results, and run no model."""
