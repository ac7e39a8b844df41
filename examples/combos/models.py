"""Three stand-ins for models, so that the example needs no key. Bigger is dearer and better."""

import random
import time


def _model(name, skill, seconds):
    def answer(question, vars):
        luck = random.Random(f"{name} {question}")  # The same answer in every run.
        product = int(vars["a"]) * int(vars["b"])
        time.sleep(seconds)
        if luck.random() < skill:
            text = f"The answer is {product}."
        elif luck.random() < 0.6:
            text = "I am not sure."
        else:
            text = f"The answer is {product + 10 * luck.randint(1, 9)}."
        return {"output": text, "usage": {"input": 200, "output": 100}}

    return answer


small = _model("small", skill=0.7, seconds=0.002)
medium = _model("medium", skill=0.8, seconds=0.005)
large = _model("large", skill=0.9, seconds=0.02)
