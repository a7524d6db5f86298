class Unsupported(Exception):
    """The op at hand cannot be compiled. The message says why, and the importer adds where."""
