from itertools import cycle

moods = cycle(["yes", "no"])


def answer(question):
    return next(moods) if question == "maybe" else question
