"""Results as tables in a notebook."""

import subprocess
import sys
from html.parser import HTMLParser

import convexreg as cr
from tests import samples
from tests.samples import NAMES, named


class Page(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.pieces = set(), []
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.pieces.append(data)


def test_names_stay_text_in_tables():
    X, y = named()
    model = cr.Model(cr.Squared(), cr.L1(1e-3))
    results = [verb(model, X, y) for verb in (cr.fit, cr.path, cr.tune)]
    for page in map(Page, [*results, cr.bootstrap(model, X, y, n_resamples=3)]):
        assert all(name in "".join(page.pieces) for name in NAMES)
        assert "b" not in page.tags
        assert all(len(piece) == 1 for piece in page.pieces if {"$", "\\"} & set(piece))


def test_tables_stay_compact_on_wide_data():
    X, y, _ = samples.base(1, n=80, p=2000)
    tuning = cr.tune(cr.Model(cr.Squared(), cr.L1()), X, y)
    for result in tuning, tuning.best, tuning.path:
        assert result._repr_html_().count("<tr") < 30


def test_crosscheck_table_gives_the_verdict():
    check = cr.crosscheck(cr.Model(cr.Squared(), cr.L1(0.1)), *named(), solvers=["auto", "cvxpy"])
    assert "The routes agree." in Page(check).pieces


def test_import_leaves_matplotlib_alone():
    code = "import sys, convexreg; assert 'matplotlib' not in sys.modules; convexreg.plots.path"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
