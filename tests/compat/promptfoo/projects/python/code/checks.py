def get_assert(output, context):
    found = context["test"]["metadata"]["word"] in output
    return {"pass": found, "score": 0.8 if found else 0.1, "reason": "looked for the word"}


def share(output, context):
    return min(len(output) / context["config"]["of"], 1)
