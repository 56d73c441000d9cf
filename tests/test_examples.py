import runpy
from pathlib import Path


def test_the_companion_remembers_what_is_recalled_and_fades_the_rest(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "examples/companion.py"))["main"]([])
    shown = capsys.readouterr().out
    last_day = shown.partition("Day 30")[2].partition("Facts")[0]
    assert "faded:  The bus driver" in shown and "faded:  My cat" not in shown
    assert all(word in last_day for word in ("Miso", "Porto", "sesame"))
