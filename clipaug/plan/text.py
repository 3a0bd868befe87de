"""Text for messages, and tables for notebooks, which suit any theme and keep all text as text."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from html import escape


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """Such as "1 video" and "1,200 videos"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


# These keep Jupyter from reading what stands between two dollar signs as TeX.
_NO_TEX = 'class="tex2jax_ignore mathjax_ignore"'


def html_text(text: str, style: str = "") -> str:
    return f'<div {_NO_TEX} style="white-space:pre-wrap;{style}">{escape(text)}</div>'


def html_table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], numbers: Container[int] = ()
) -> str:
    """The columns in `numbers` are aligned right. With no header, the first column names rows."""

    def cell(column: int, text: str, is_name: bool) -> str:
        tag, side = "th" if is_name else "td", "right" if column in numbers else "left"
        wrap = "pre" if is_name or column in numbers else "pre-wrap"
        style = f"text-align:{side};vertical-align:top;white-space:{wrap};max-width:none"
        return f'<{tag} style="{style}">{escape(text)}</{tag}>'

    head = "".join(cell(at, text, True) for at, text in enumerate(header))
    body = "".join(
        f"<tr>{''.join(cell(at, text, not (header or at)) for at, text in enumerate(row))}</tr>"
        for row in rows
    )
    return (
        f"{html_text(title, 'font-weight:bold;margin-bottom:4px') if title else ''}"
        f'<table {_NO_TEX} style="margin-left:0;table-layout:auto">'
        f"{f'<thead><tr>{head}</tr></thead>' if header else ''}<tbody>{body}</tbody></table>"
    )
