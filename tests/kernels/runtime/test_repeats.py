import random
from typing import NamedTuple

from tensorpost_kernels.runtime.repeats import Repeats


class Outcome(NamedTuple):
    results: list


def step(key):
    """Small numbers, so that items often turn out equal by chance, and part again in the next pass."""
    return Outcome([sum(key) % 3, max(key)])


def test_a_pass_that_guesses_gives_what_taking_every_step_gives():
    for seed in range(200):
        chance = random.Random(seed)
        reads = [chance.choices(range(6 + 2 * at), k=chance.randint(1, 3)) for at in range(8)]
        repeats = Repeats(fixed := chance.choices(range(3), k=2), reads)
        for _ in range(6):
            given, found = chance.choices(range(3), k=4), []
            items, expected = fixed + given, []
            for indexes in reads:
                expected.append(step([items[index] for index in indexes]))
                items += expected[-1].results
            outcome = repeats.run(tuple(given), step, found)
            assert list(map(outcome.at, range(len(items)))) == items and found == expected, seed


def test_only_the_pass_before_is_remembered():
    made = []
    repeats = Repeats([], [[0], [1]])
    for given in ((1, 2), (1, 3), (1, 2)):
        repeats.run(given, lambda key: made.append(*key) or Outcome([]), [])
    assert made == [1, 2, 3, 2]
