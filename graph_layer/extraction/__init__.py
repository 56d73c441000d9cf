"""What rules can read from a message: whether it tells anything, and which entities it names."""

from cache_policies.language import Lexicon

LISTS = Lexicon(__name__)
