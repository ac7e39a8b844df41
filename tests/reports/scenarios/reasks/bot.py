import os
from pathlib import Path


def answer(word):
    if word not in (wrong := os.getenv("WRONG", "")):
        return word
    # Extra asks run in new processes, so only a file can tell that this is not the first.
    asked = Path(__file__).with_name(f"{word} in {wrong}")
    first_time = not asked.exists()
    asked.touch()
    return "oops" if word == "breaks" or first_time else word
