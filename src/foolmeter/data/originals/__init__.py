"""Read the three data sets of the query-synthesis paper from their original files."""
