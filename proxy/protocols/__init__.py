"""Wire APIs. Each turns its requests and answers into the neutral values of `base`, and back."""
