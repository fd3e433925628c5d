"""Rules that replace a node, as it is added, by a simpler equal. All are imported before a model is read."""
