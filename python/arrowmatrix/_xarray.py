"""A matrix as an xarray Dataset."""

from . import _native


class Datasets(_native.Matrix):
    """`Matrix.to_xarray`."""
