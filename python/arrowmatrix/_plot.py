"""Heat maps of tables. Importing this needs matplotlib."""

import math
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.ticker import FuncFormatter, MaxNLocator

from . import _native
from ._typing import Array

_CAPTIONS = {"extreme": "most extreme", "mean": "mean", "min": "least", "max": "greatest"}
_MOST_PANELS = 48
# Labels and the colour bar later shrink the axes, and a block must never be less than a pixel.
_BLOCKS_PER_PIXEL = 0.6


def draw(
    matrix: _native.Matrix, by: str | None, how: str, ax: Axes | None, style: dict[str, Any]
) -> Axes | list[Axes]:
    """Draws every table of `matrix`."""
    if how not in _CAPTIONS:
        raise ValueError(f"how is one of {', '.join(_CAPTIONS)}, not {how!r}")
    while matrix.ndims > 2:
        matrix = matrix._flatten_periods()
    names, most = matrix.list_matrices(), _MOST_PANELS if ax is None else 1
    if not names or 0 in matrix.shape:
        raise ValueError("there are no cells to plot")
    if len(names) > most:
        raise ValueError(
            f"that makes {len(names)} panels, and there is room for {most}; name fewer tables, "
            f"or one period, as in m.flatten_periods().plot({names[0]!r})"
        )
    labels = _labels(matrix, by)
    # The tables are read first, so that an error leaves no empty figure behind.
    columns = len(names) if len(names) <= 3 else math.ceil(math.sqrt(1.5 * len(names)))
    inches = max(2.2, 5.6 / math.sqrt(columns))
    pixels = inches * plt.rcParams["figure.dpi"] if ax is None else min(ax.bbox.size)
    steps = [math.ceil(length / max(1, pixels * _BLOCKS_PER_PIXEL)) for length in matrix.shape]
    tables = [_blocks(matrix, name, steps, how) for name in names]

    if ax is None:
        rows = math.ceil(len(names) / columns)
        figure = plt.figure(figsize=(columns * inches + 1, rows * inches), layout="compressed")
        panels = [figure.add_subplot(rows, columns, n + 1) for n in range(len(names))]
    else:
        panels = [ax]
    block = " \N{MULTIPLICATION SIGN} ".join(map(str, steps))
    caption = f"the {_CAPTIONS[how]} of each {block} cells" if max(steps) > 1 else ""
    if matrix.ndims == 1:
        for panel, values in zip(panels, tables, strict=True):
            line: dict[str, Any] = {"marker": ".", **style}
            panel.plot(np.arange(len(values)) * steps[0], values, **line)
            panel.set_ylabel(caption)
    else:
        _heat_maps(panels, tables, matrix.shape, steps, caption, style)
    for panel, name in zip(panels, names, strict=True):
        panel.set_title(_literal(name))
        axes = [panel.xaxis] if matrix.ndims == 1 else [panel.yaxis, panel.xaxis]
        for axis, (title, values) in zip(axes, labels, strict=True):
            _label(axis, title, values)
    return panels if len(panels) > 1 else panels[0]


def _blocks(matrix: _native.Matrix, name: str, steps: list[int], how: str) -> Array:
    """A value for each block of cells, or NaN. Blocks are summarised just as districts are."""
    by: list[tuple[int | None, Any]] = [
        (dim, ("block", np.arange(matrix.shape[dim]) // step)) for dim, step in enumerate(steps)
    ]
    summary = _native.Summary(matrix, [name], by, None, None, None)
    result = summary.aggregate(["min", "max"] if how == "extreme" else [how], None)
    cells = result.locate(*np.indices(result.shape, sparse=True))
    found = result.take(result.list_matrices(), cells, fill=math.nan)
    low, *others = (values.astype(float) for values in found.values())
    if not others:
        return low
    high = others[0]
    finite = np.concatenate([low[np.isfinite(low)], high[np.isfinite(high)]])
    middle = np.median(finite) if finite.size else 0.0
    return np.where(middle - low > high - middle, low, high)


def _heat_maps(
    panels: list[Axes],
    tables: list[Array],
    shape: tuple[int, ...],
    steps: list[int],
    caption: str,
    style: dict[str, Any],
) -> None:
    values = np.stack(tables)
    finite = values[np.isfinite(values)]
    height, width = (n * step - 0.5 for n, step in zip(tables[0].shape, steps, strict=True))
    defaults: dict[str, Any] = {
        "extent": (-0.5, width, height, -0.5),
        "interpolation": "nearest",
        "origin": "upper",
        # The frame would cover the outermost pixels.
        "zorder": 3,
        "aspect": "equal" if shape[0] == shape[1] else "auto",
    }
    images = [panel.imshow(t, **defaults | style) for panel, t in zip(panels, tables, strict=True)]
    norm: Any = images[0].norm
    if finite.size and not isinstance(style.get("norm"), Normalize):
        norm.vmin, norm.vmax = style.get("vmin"), style.get("vmax")
    norm.autoscale_None(finite)
    for panel, image in zip(panels, images, strict=True):
        image.set_norm(norm)
        panel.set(xlim=(-0.5, shape[1] - 0.5), ylim=(shape[0] - 0.5, -0.5))

    below, above = ((values < norm.vmin).any(), (values > norm.vmax).any())
    extend = ("neither", "min", "max", "both")[int(below) + 2 * int(above)]
    panels[0].figure.colorbar(images[0], ax=panels, label=caption, extend=extend)
    # matplotlib would leave an infinity blank, as if it were missing. It gets the end colour.
    for image, table in zip(images, tables, strict=True):
        image.set_data(np.nan_to_num(table, nan=math.nan, posinf=norm.vmax, neginf=norm.vmin))


def _labels(matrix: _native.Matrix, by: str | None) -> list[tuple[str, Any]]:
    """Each dimension's title, and a label for each position."""
    lookups = matrix._lookups()
    bound = [name for name, _, dims, _ in lookups if dims]
    if by is not None and by not in bound:
        raise KeyError(f"no lookup named {by!r} labels these axes; those that do are {bound}")
    labels: list[tuple[str, Any]] = []
    for dim, title in enumerate(matrix.dims):
        own = [(name, values, is_index) for name, values, dims, is_index in lookups if dim in dims]
        fitting = [one for one in own if one[0] == by] or [one for one in own if one[2]]
        name, values, _ = fitting[0] if fitting else ("position", range(matrix.shape[dim]), True)
        labels.append((title if name == title else f"{title} ({name})", values))
    return labels


def _label(axis: Axis, title: str, values: Any) -> None:
    def text(position: float, _: object) -> str:
        at = round(position)
        return _literal(values[at]) if 0 <= at < len(values) else ""

    axis.set_label_text(_literal(title))
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(text))
    if axis.axes.xaxis is axis and max(len(str(values[at])) for at in (0, -1)) > 5:
        axis.set_tick_params(labelrotation=90)


def _literal(value: object) -> str:
    """Text that matplotlib will not take for a formula."""
    return str(value).replace("$", r"\$")
