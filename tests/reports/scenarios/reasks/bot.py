import os

asked = set()


def answer(word):
    first_time = word not in asked
    asked.add(word)
    wrong = word in os.getenv("WRONG", "") and (word == "breaks" or first_time)
    return "oops" if wrong else word
