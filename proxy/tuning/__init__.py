"""Makes a LoRA adapter (arXiv 2106.09685) from a user's memory or from dialogues. docs/tuning.md is the guide.

note      the part of one memory that holds now, and so may be trained on
example   a conversation whose answers the model is to learn
frame     a question or an answer with a gap for a note's words
recipe    the base model and the settings of a run
manifest  the record of what went into an adapter

Only `training` imports PyTorch, Transformers and PEFT.
"""
