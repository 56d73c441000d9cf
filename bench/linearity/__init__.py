"""Whether CPU time grows linearly with the input: of each regular expression, and of whole requests."""
