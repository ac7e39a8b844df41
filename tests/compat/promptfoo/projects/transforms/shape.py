import json


def get_transform(output, context):
    return output.partition("ANSWER: ")[2]


def parsed(output, context):
    return json.loads(output)
