"""Dates in English and Chinese text, by rule. Days are those of UTC, and a week starts on Monday.

phrase  words that a rule of `<language>.toml` matched
days    the whole days that a phrase means, given the day on which it was said
period  those days as seconds, with the place of the words
"""

from graph_layer.extraction.dates.reading import Period, asked_range, periods

__all__ = ["Period", "asked_range", "periods"]
