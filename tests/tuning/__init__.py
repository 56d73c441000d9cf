"""These tests need PyTorch, so they run in an environment of their own."""
