targets:
  triage:
    provider: python
    function: triage.py:triage
    matrix:
      params.letters: [2, 5, 20]
      params.lowercase: [true, false]
      params.otherwise: [shipping, billing]

suites:
  tickets:
    cases: tickets.csv
    expect: [{class: "{{ team }}"}]
