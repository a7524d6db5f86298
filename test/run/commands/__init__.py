"""The commands of `pleat`, and the other tools."""
