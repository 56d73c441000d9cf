"""The people, places and things that a text names.

key    the one spelling of a name, so that two mentions meet
run    capitalised words in a row, which may hold names
alias  another name that the text gives to the same thing
"""

from graph_layer.extraction.entities.keys import key, lookup
from graph_layer.extraction.entities.names import entities
from graph_layer.extraction.entities.pairs import aliases

__all__ = ["aliases", "entities", "key", "lookup"]
