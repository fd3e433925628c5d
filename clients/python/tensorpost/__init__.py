"""The tensorpost client."""
