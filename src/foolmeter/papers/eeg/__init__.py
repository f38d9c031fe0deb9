"""Jiang, Zhang and Wu: active learning for black-box attacks on EEG classifiers."""
