"""Carry out a graph of jobs in local processes or on Dask. It knows nothing of what they do."""
