"""One call's way from its request to its kernel, and what can be asked about operators and back ends."""
