from convexreg import __main__ as demo
from convexreg.verbs.comparison import Crosscheck


def test_the_demo_prints_four_agreeing_checks(capsys):
    assert demo.main() == 0
    assert capsys.readouterr().out.count("The routes agree.") == 4


def test_the_demo_fails_when_a_check_does(monkeypatch):
    monkeypatch.setattr(Crosscheck, "__repr__", lambda self: "")
    monkeypatch.setattr(demo.cr, "crosscheck", lambda *arguments: Crosscheck(False, None))
    assert demo.main() == 1
