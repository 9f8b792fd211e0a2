import re

import pytest

from fastsvm._cli.main import main


def test_demo_prints_a_certified_plane_beside_scikit_learn(capsys):
    assert main(["demo"]) == 0
    text = capsys.readouterr().out
    w = [float(each) for each in re.search(r"\nw +\[(.*?)\]", text, re.S)[1].split()]
    margin = float(re.search(r"margin +(\S+)", text)[1])
    assert len(w) == 30
    assert margin == pytest.approx(2 / sum(each**2 for each in w) ** 0.5, rel=1e-2)
    assert float(re.search(r" feasible, KKT violation (\S+)", text)[1]) <= 1e-3
    accuracies = re.findall(r"accuracy +(\S+)% .*scikit-learn: (\S+)%", text)
    assert len(accuracies) == 2
    for ours, theirs in accuracies:
        assert float(ours) == pytest.approx(float(theirs), abs=1)
