"""The cases of ``suite.py``, and the clocks that time them."""
