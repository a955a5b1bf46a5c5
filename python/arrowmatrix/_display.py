"""How a matrix shows itself: as text, in a notebook, and as a heat map."""

from . import _native


class Display(_native.Matrix):
    """The displays of `Matrix`."""

    def __repr__(self) -> str:
        if self.closed:
            return f"<{type(self).__name__}, closed>"
        return f"<{type(self).__name__} {self.shape}, {len(self)} tables>"
