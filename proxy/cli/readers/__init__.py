"""These modules read PDF, Word and HTML files for `memoproxy ingest`, with the libraries of the extra `documents`.

A *section* is the text that stands under one heading, and on one page if the format has pages. An *outline* is the list
of bookmarks that a PDF viewer shows beside the pages. A *running line* is a header, a footer or a page number.
"""
