"""One request: who may send it, its body, and its reply."""
