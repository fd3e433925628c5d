"""Getting a request to the server, and its reply back."""
