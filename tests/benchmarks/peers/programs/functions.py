"""Functions that take no time, so that all that is measured is the tool's own work."""


def sync(question):
    return question


async def asynchronous(question):
    return question
