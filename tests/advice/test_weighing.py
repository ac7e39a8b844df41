"""What `frontier` chooses, on simulated targets whose true pass rates are known."""

import random
from itertools import combinations

from evalrun.advice.simulated_combos import Answers, Candidate, Reply
from evalrun.advice.weighing import Question, Weighing
from evalrun.targets.routing import winner

TAGS = "wxyz"


def weighed(rng, skills, cases, *, combos=True, **question):
    """`skills` gives each target its price and its pass rate on each tag."""
    halves = Answers(skills, 1), Answers(skills, 1)
    for n in range(cases):
        tag, replies = rng.randrange(len(TAGS)), {}
        for name, (price, rates) in skills.items():
            passed = rng.random() < rates[tag]
            # No two ballots agree, so that a vote is just a dearer way to ask its first member.
            replies[name] = Reply(passed, price, 0, 1, name, False)
        halves[n % 2].add((TAGS[tag],), [replies])
    weighing = Weighing(halves, [*skills], [*skills] * combos, Question(**question))
    return weighing, weighing.choose()


def true_rate(point, skills):
    if point.kind == "by-tag":
        routes = point.target["routes"]
        return sum(skills[routes.get(t, point.members[0])][1][n] for n, t in enumerate(TAGS)) / 4
    return sum(skills[point.members[-1 if point.kind == "agree" else 0]][1]) / 4


def pays_for_nothing(rng, cases):
    skills = {name: (price, [0.7] * 4) for price, name in enumerate("abcde", 1)}
    return weighed(rng, skills, cases)[1].name != "a"


def covers(rng, cases):
    """Many routings lie near the margin, where picking the luckiest flatters the most."""
    skills = {
        "big": (10, [0.8] * 4),
        "mid": (3, [0.8, 0.78, 0.74, 0.7]),
        "small": (1, [0.72, 0.76, 0.78, 0.6]),
    }
    weighing, choice = weighed(rng, skills, cases, within=0.02, of="big")
    assert choice.saving >= 0 and choice.delta >= -0.02 - 1e-9
    [point] = [each for each in weighing.points if each.name == choice.name]
    if choice.name != "big":
        return choice.interval[0] <= true_rate(point, skills) - 0.8 <= choice.interval[1]
    return None


def test_among_equals_it_seldom_pays_more():
    rng = random.Random(1)
    assert sum(pays_for_nothing(rng, 200) for _ in range(100)) <= 2


def test_a_real_gain_is_paid_for():
    skills = {"small": (1, [0.6] * 4), "big": (5, [0.8] * 4), "dear": (9, [0.8] * 4)}
    assert weighed(random.Random(2), skills, 600, combos=False)[1].name == "big"


def test_the_interval_holds_the_true_change():
    rng = random.Random(3)
    covered = [each for each in (covers(rng, 600) for _ in range(150)) if each is not None]
    assert len(covered) > 50 and sum(covered) >= 0.93 * len(covered)


def test_a_tag_goes_to_the_cheap_target_that_is_good_at_it():
    skills = {"big": (10, [0.9] * 4), "small": (1, [0.9, 0.9, 0.3, 0.3])}
    weighing, choice = weighed(random.Random(4), skills, 4000, within=0.03, of="big")
    [point] = [each for each in weighing.points if each.name == choice.name]
    assert point.target["routes"] == {"w": "small", "x": "small", "y": "big", "z": "big"}
    assert 0.4 < choice.saving < 0.5


def test_a_sliver_of_latency_saves_nothing_from_being_dominated():
    for latency, dominated in ((0.0001, True), (3, False)):
        halves = Answers("ab", 1), Answers("ab", 1)
        for half in halves:
            good, bad = Reply(True, 1, latency, 1, None, False), Reply(False, 1, 0, 1, None, False)
            half.add((), [{"a": good, "b": bad}])
        assert Weighing(halves, "ab", [], Question()).points[1].dominated is dominated


def test_votes_on_sets_serve_the_member_that_a_real_vote_serves():
    rng, answers, asks = random.Random(5), Answers("abcde", 2), []
    for _ in range(200):
        repeats = [
            {
                n: Reply(rng.random() < 0.5, 1, 1, 1, rng.choice([None, *"123"]), False)
                for n in "abcde"
            }
            for _ in range(2)
        ]
        answers.add((), repeats)
        asks.append(repeats)
    for members in [*combinations("abcde", 3), tuple("edcb"), tuple("abcde")]:
        expected = [
            sum(r[members[winner([r[m].ballot for m in members], 0)]].passed for r in repeats)
            for repeats in asks
        ]
        assert answers.passes(answers.play(Candidate("vote", members)).passed) == expected
