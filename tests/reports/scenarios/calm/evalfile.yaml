targets:
  app: {provider: recorded, output: "{{ got }}"}
suites:
  sums:
    cases: sums.csv
    prompt: "{{ sum }}"
    expect: [{number: "{{ want }}"}]
thresholds:
  - min_pass_rate: 30%
