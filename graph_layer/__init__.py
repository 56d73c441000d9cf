"""What is remembered, and how it is recalled.

owner      whose memory it is, within a tenant: a user, or a space
memory     a node of the owner's graph that can be recalled
statement  a memory that tells something, rather than only asks
version    an owner's counter, raised by every statement and deletion
portrait   the few standing statements that go with every chat: name, allergies, standing instructions
block      the text that carries recalled memories into a prompt
basis      the memories that were in a prompt, and their owner's version at that recall
"""
