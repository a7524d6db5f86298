"""The manual, the installed files and the rules of the source tree."""
