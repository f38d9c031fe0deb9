"""The query-synthesis paper's three data sets, read from their original files."""
