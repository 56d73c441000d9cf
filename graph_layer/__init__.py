"""What is remembered, and how it is recalled.

owner      whose memory it is, within a tenant: a user, or a space
memory     a node of the owner's graph that can be recalled
statement  a memory that tells something, rather than only asks
version    an owner's counter, raised by every statement and deletion
fact       a memory that holds one thing that the user asserted; `evolution` has more of its words
portrait   the few facts that go with every chat: name, constraints, preferences, standing instructions
block      the text that carries recalled memories into a prompt
basis      the memories that were in a prompt, and their owner's version at that recall

Only the names in `__all__` are public: see docs/library.md.
"""

from typing import TYPE_CHECKING

from cache_policies.exports import on_demand

if TYPE_CHECKING:
    from graph_layer.long_term import LongTermMemory
    from graph_layer.model import Claim, Memory, Message
    from graph_layer.retrieval.found import Found
else:
    __getattr__, __dir__ = on_demand(
        __name__, LongTermMemory="long_term", Claim="model", Memory="model", Message="model", Found="retrieval.found"
    )

__all__ = ["Claim", "Found", "LongTermMemory", "Memory", "Message"]
