"""Tables for notebooks."""

from html import escape

import pandas as pd


def html(title: str, table: pd.DataFrame, max_rows: int = 24) -> str:
    """A compact table under a title. All of it stays text: neither HTML nor MathJax reads it."""
    body = table.to_html(
        max_rows=max_rows, max_cols=12, border=0, na_rep="", float_format="{:.6g}".format
    )
    text = f"<p><strong>{escape(title)}</strong></p>{body if len(table) else ''}"
    # JupyterLab and nbconvert override MathJax's classes for this, but a formula cannot span
    # elements: so whatever could open one gets an element to itself.
    for opener in "$\\":
        text = text.replace(opener, f"<span>{opener}</span>")
    return f'<div class="tex2jax_ignore mathjax_ignore">{text}</div>'
