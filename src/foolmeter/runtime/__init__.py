"""Run a dependency graph of jobs in local processes or on a Dask cluster.

This package only schedules jobs. It does not know what they compute.
"""
