"""The published attacks that query the model about each input, and the parts that they share."""
