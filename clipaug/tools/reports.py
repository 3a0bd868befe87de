"""The base class of reports with tables and a chart, and helpers for drawing the charts."""

from __future__ import annotations

import base64
import importlib
import io
from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from clipaug.plan.text import html_table, html_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 90


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: Container[int]  # the columns that are aligned right

    def __str__(self) -> str:
        rows = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = (
            "  ".join(
                text.rjust(width) if position in self.numbers else text.ljust(width)
                for position, (text, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in rows
        )
        return "\n".join([self.title, *lines])


class Report(ABC):
    """Tables in a terminal, and in a notebook a chart as well."""

    @abstractmethod
    def _tables(self) -> list[Table]: ...

    @abstractmethod
    def plot(self) -> Figure:
        """The chart, as a matplotlib Figure."""

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self._tables()))

    def _repr_html_(self) -> str:
        tables = "".join(f"<div>{html_table(*table)}</div>" for table in self._tables())
        try:
            data = base64.b64encode(_png(self.plot())).decode()
            chart = f'<img alt="A chart of the tables above" src="data:image/png;base64,{data}">'
        except ImportError as error:
            chart = html_text(str(error))
        return f'<div style="display:flex;flex-wrap:wrap;gap:0 3em">{tables}</div>{chart}'


def needs(module: str, what: str) -> Any:
    """Imports a module of the notebook extra. The error says that `what` needs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{what} needs {module.split('.')[0]}. In clipaug's folder, run: "
            'pip install -e ".[notebook]"'
        ) from error


def _png(figure: Figure) -> bytes:
    figure.savefig(file := io.BytesIO(), format="png", dpi=_DPI, facecolor="white")
    return file.getvalue()


@cache
def _with_png_repr(base: type) -> Any:
    """A Figure subclass that Jupyter displays. A plain Figure shows only once pyplot is in use."""
    return type("Figure", (base,), {"_repr_png_": _png})


def new_figure(width: float, height: float) -> Figure:
    figure_class = _with_png_repr(needs("matplotlib.figure", "A chart").Figure)
    figure: Figure = figure_class(figsize=(width, height), layout="constrained")
    return figure


def bars(axes: Any, labels: Sequence[str], values: Sequence[float], texts: Sequence[str]) -> None:
    """Draws a horizontal bar for each label, from the top down, with `texts` at their ends."""
    axes.bar_label(axes.barh(range(len(labels)), values), texts, padding=3, fontsize=9)
    axes.set_yticks(range(len(labels)), labels, fontsize=9, parse_math=False)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
