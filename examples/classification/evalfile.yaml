targets:
  triage: {provider: python, function: "triage.py:triage"}

suites:
  tickets:
    cases: tickets.csv
    expect: [{class: "{{ team }}"}]

thresholds:
  - min_pass_rate: 80%
  - min_macro_f1: 0.8
  - min_recall: {fraud: 80%}
    min_precision: {fraud: 80%}
