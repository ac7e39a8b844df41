"""The work as an Inspect task."""

from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import includes
from inspect_ai.solver import generate


@task
def echo():
    dataset = json_dataset("cases.jsonl", FieldSpec(input="question", target="wanted"))
    return Task(dataset=dataset, solver=generate(), scorer=includes())
