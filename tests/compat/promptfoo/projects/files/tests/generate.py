def make():
    return [
        {
            "description": f"generated {n}",
            "vars": {"document": "ab" * n},
            "assert": [{"type": "regex", "value": "(ab){2}"}],
        }
        for n in (1, 2)
    ]
