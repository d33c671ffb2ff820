"""A fitted model's report, as text, HTML or data frames."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any, NamedTuple

import numpy as np

_MOST_ROWS, _MOST_COLUMNS = 30, 8
_CELL = "padding:2px 10px;white-space:nowrap;text-align:"


def _text(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, int | float | np.number):
        return (
            str(int(value))
            if float(value).is_integer() and abs(float(value)) < 1e9
            else f"{value:.4g}"
        )
    return " ".join(str(value).split())


def _column_text(values: Any) -> list[str]:
    """Numbers of ordinary size share their decimals, so that a column lines up."""
    values = np.asarray(values)
    if (
        values.dtype.kind == "f"
        and np.any(values % 1)
        and 0.01 <= (top := np.abs(values).max()) < 1e6
    ):
        decimals = 4 if top < 0.1 else int(np.clip(3 - np.floor(np.log10(top)), 0, 3))
        return [f"{round(value, decimals) + 0:.{decimals}f}" for value in values.tolist()]
    return [_text(value) for value in values.tolist()]


def _shown(length: int, most: int) -> list[int]:
    """The positions to print; -1 stands for those left out."""
    if length <= most:
        return list(range(length))
    return [*range(most - most // 4), -1, *range(length - most // 4 + 1, length)]


class Table(NamedTuple):
    """Named columns, of which the first labels the rows."""

    columns: dict[str, Any]

    def to_pandas(self) -> Any:
        """Return the whole table as a pandas frame, indexed by its labels."""
        return self._frame("pandas").set_index(next(iter(self.columns)))

    def to_polars(self) -> Any:
        """Return the whole table as a polars frame."""
        return self._frame("polars")

    def _frame(self, backend: Any) -> Any:
        import narwhals

        columns = {name: np.asarray(values).tolist() for name, values in self.columns.items()}
        return narwhals.from_dict(columns, backend=backend).to_native()

    def _cells(self) -> tuple[list[list[str]], str]:
        """The rows to print, the header first, and a note on what was left out."""
        names, n_rows = list(self.columns), len(next(iter(self.columns.values())))
        rows, printed = _shown(n_rows, _MOST_ROWS), []
        for j in _shown(len(names), _MOST_COLUMNS + 1):
            if j < 0:
                printed.append(["..."] * (len(rows) + 1))
                continue
            values = [self.columns[names[j]][i] for i in rows if i >= 0]
            texts = iter(
                map(_text, values) if j == 0 or names[j] == "p_value" else _column_text(values)
            )
            printed.append([_text(names[j]), *("..." if i < 0 else next(texts) for i in rows)])
        whole = n_rows <= _MOST_ROWS and len(names) <= _MOST_COLUMNS + 1
        return list(
            map(list, zip(*printed, strict=True))
        ), "" if whole else f"{n_rows} rows, {len(names) - 1} columns"

    def __repr__(self) -> str:
        rows, note = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
            for row in rows
        ]
        return "\n".join(lines + [f"({note})"] * bool(note))

    def _repr_html_(self) -> str:
        rows, note = self._cells()

        def line(row: list[str], tag: str) -> str:
            cells = (
                f'<{tag} style="{_CELL}{"right" if j else "left"}">{_html(cell)}</{tag}>'
                for j, cell in enumerate(row)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line(row, "td") for row in rows[1:])
        return (
            '<table style="margin:0;width:auto;border-collapse:collapse;'
            'font-variant-numeric:tabular-nums">'
            f"<thead>{line(rows[0], 'th')}</thead><tbody>{body}</tbody></table>"
        ) + (f'<div style="opacity:0.7">{note}</div>' if note else "")


def _div(style: str, content: str) -> str:
    return f'<div style="{style}">{content}</div>'


def _html(text: str) -> str:
    """Notebooks typeset what stands between dollar signs, unless they lie in separate elements."""
    return escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


class Summary(Mapping[str, Table]):
    """What an analyst would report of a fit: a few facts, and tables by name.

    It prints as text and renders as HTML, with long tables shortened. The frames are whole.

    Attributes
    ----------
    title : str
    facts : dict

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ca_learn import PCA
    >>> summary = PCA(2).fit(load_iris(as_frame=True).data).summary()
    >>> summary["loadings"].to_pandas().round(2).loc["petal length (cm)"].tolist()
    [1.76, -0.09]
    """

    def __init__(self, title: str, facts: dict[str, Any], tables: dict[str, Table]) -> None:
        self.title, self.facts, self.tables = title, facts, tables

    def __getitem__(self, name: str) -> Table:
        if name not in self.tables:
            raise KeyError(f"No table {name!r}; this summary has {', '.join(map(repr, self))}.")
        return self.tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    def to_pandas(self, name: str | None = None) -> Any:
        """Return one table as a pandas frame, or a dict of them all."""
        return self[name].to_pandas() if name else {key: self[key].to_pandas() for key in self}

    def to_polars(self, name: str | None = None) -> Any:
        """Return one table as a polars frame, or a dict of them all."""
        return self[name].to_polars() if name else {key: self[key].to_polars() for key in self}

    def _facts(self) -> list[str]:
        return [f"{name}: {_text(value)}" for name, value in self.facts.items()]

    def __repr__(self) -> str:
        head = "\n".join([self.title, *(f"  {fact}" for fact in self._facts())])
        return "\n\n".join([head, *(f"{name}\n{table!r}" for name, table in self.items())])

    def _repr_html_(self) -> str:
        """With no colour of its own, so that it suits light and dark pages."""
        tables = "".join(
            _div(
                "max-width:100%;overflow-x:auto",
                _div("font-weight:600", _html(name)) + table._repr_html_(),
            )
            for name, table in self.items()
        )
        title = _div("font-size:1.2em;font-weight:600", _html(self.title))
        facts = _div("opacity:0.8;margin:2px 0 10px", " &middot; ".join(map(_html, self._facts())))
        body = _div("display:flex;flex-wrap:wrap;gap:14px 32px;align-items:flex-start", tables)
        return f'<div class="tex2jax_ignore mathjax_ignore">{title}{facts}{body}</div>'
