from loudness import louder


def call_api(prompt, options, context):
    if context["vars"]["topic"] == "secrets":
        return {"error": "not allowed"}
    return {"output": louder(prompt) + options["config"]["mark"]}


async def structured(prompt, options, context):
    return {"output": {"words": len(prompt.split()), "topic": context["vars"]["topic"]}}
