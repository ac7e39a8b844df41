import random

from msgspec.structs import replace

from evalrun.analysis.factors import sweeps
from tests.analysis.rows import Rows, case

GRID = [{"model": m, "heat": h} for m in "abcd" for h in "012"]


def swept(rng, lift, cases=60, grid=GRID, broken=False):
    """Cases differ in difficulty, and model a passes more often by `lift`."""
    ease = [rng.uniform(0.1, 0.7) for _ in range(cases)]
    rows = Rows(
        case("E" if broken and not n else "FP"[rng.random() < chance], target=str(n))
        for n, factors in enumerate(grid)
        for chance in (each + lift * (factors["model"] == "a") for each in ease)
    )
    targets = (replace(t, matrix="m", factors=grid[int(t.name)]) for t in rows.run.targets)
    rows.run = replace(rows.run, targets=tuple(targets))
    [sweep] = sweeps(rows)
    return sweep


def test_the_key_that_matters_comes_first_with_its_best_value():
    model, heat = swept(random.Random(1), 0.3).factors
    assert (model.name, model.matters, heat.matters) == ("model", True, False)
    assert [level.worse for level in model.levels] == [False, True, True, True]
    assert model.levels[0].value == "a" and 0.2 < model.spread < 0.4


def test_chance_seldom_makes_a_key_matter():
    rng = random.Random(2)
    assert sum(any(f.matters for f in swept(rng, 0, 30).factors) for _ in range(100)) <= 5


def test_nothing_is_said_of_keys_that_cannot_be_told_apart():
    assert swept(random.Random(3), 0.3, grid=GRID[:-1]).factors == ()
    assert swept(random.Random(3), 0.3, broken=True).factors == ()
