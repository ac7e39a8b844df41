targets:
  logged: {provider: recorded, output: "{{ output }}"}

suites:
  support:
    cases: cases.jsonl      # `evalrun import logs` writes it.
    expect:
      # With a model as judge: {name: helpful, judge: "Settles the request, or says how to."}
      - {name: helpful, python: "judge.py:helpful"}
