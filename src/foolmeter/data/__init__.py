"""Read EEG and images from files and Python objects, split data sets, and simulate data."""
