"""Train classifiers, generators and defences."""
