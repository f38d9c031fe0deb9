"""The judge, the metrics, and the checks that come before an audit."""
