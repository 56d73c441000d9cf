"""The source of truth, vectors included. Everything in RAM or in Milvus can be made again from here."""
