"""The ``guided`` attack, which is foolmeter's own search on each input."""
