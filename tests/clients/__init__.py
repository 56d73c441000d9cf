"""Unmodified clients against a running proxy. Each is a small app in apps/, run as a process of its own."""
