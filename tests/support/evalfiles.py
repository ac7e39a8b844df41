"""Small evalfiles, as data."""


def model(server, **settings):
    return {"provider": "openai", "model": "m", "base_url": server.url, "retries": 0, **settings}


def questions(count, target, check="q", **top):
    """Cases q0, q1, ... whose input is their id. An echo passes them all."""
    cases = [{"id": f"q{n}", "input": f"q{n}"} for n in range(count)]
    suite = {"expect": [{"contains": check}], "cases": cases}
    return {"targets": {"t": target}, "suites": {"s": suite}, **top}


def outcomes(passed, failed, errors, **top):
    """Recorded answers with these statuses."""
    answers = ["yes"] * passed + ["no"] * failed + [None] * errors
    cases = [{"id": f"c{n}", "input": "?", "vars": {"a": a}} for n, a in enumerate(answers)]
    return {
        "targets": {"t": {"provider": "recorded", "output": "{{ a }}"}},
        "suites": {"s": {"expect": [{"exact": "yes"}], "cases": cases}},
        **top,
    }


def counts(report):
    """Passed, failed and errors, over all scores of a JSON report."""
    return tuple(sum(s[key] for s in report["scores"]) for key in ("passed", "failed", "errors"))


def service(project, server, answer="text", more=""):
    """Writes three cases that want "fine" of an http target."""
    settings = f'url: "{server.url}", body: {{q: "{{{{ prompt }}}}"}}, answer: {answer}, retries: 0'
    cases = "[{id: a, name: First, input: one}, {id: b, input: two}, {id: c, input: three}]"
    suite = f"s: {{expect: [{{contains: fine}}], cases: {cases}}}"
    project.evalfile(f"targets:\n  app: {{provider: http, {settings}}}\nsuites:\n  {suite}\n{more}")
