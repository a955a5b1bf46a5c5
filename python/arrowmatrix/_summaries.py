"""Statistics and district summaries."""

from . import _native


class Summaries(_native.Matrix):
    """The summaries of `Matrix`."""
