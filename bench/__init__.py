"""Measurements through the running proxy. Run each as `python -m bench.NAME --help`."""
