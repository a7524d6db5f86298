"""The CPU scheduler: fusion, plans and the loops that they give."""
