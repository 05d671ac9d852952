"""Tables for notebooks."""

from html import escape

import pandas as pd


def html(title: str, table: pd.DataFrame | pd.Series, max_rows: int = 24) -> str:
    """A compact table under a title. All of it stays text: neither HTML nor MathJax reads it.

    A Series is shown as a list of labelled lines.
    """
    lines = isinstance(table, pd.Series)
    body = pd.DataFrame(table).to_html(
        header=not lines,
        max_rows=max_rows,
        max_cols=12,
        border=0,
        na_rep="",
        float_format="{:.6g}".format,
    )
    if lines:
        body = body.replace("<td>", '<td style="text-align: left">')
    text = f"<p><strong>{escape(title)}</strong></p>{body if len(table) else ''}"
    # Not every viewer honours MathJax's classes, but in none can a formula span elements: so
    # whatever could open one gets an element to itself.
    for opener in "$\\":
        text = text.replace(opener, f"<span>{opener}</span>")
    return f'<div class="tex2jax_ignore mathjax_ignore">{text}</div>'
