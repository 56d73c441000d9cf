"""An archive holds a user's, a space's or a tenant's data as JSON Lines, and can be merged into any proxy.

records    the format, and the reading of it
seals      proof that an id in an archive is one that this data folder gave to this owner
exporting  writes one
matching   decides what each of its memories is here: held already, deleted, or new, and under which id
importing  merges one, in short transactions
"""
