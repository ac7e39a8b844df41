targets:
  small: {provider: recorded, output: "{{ small }}"}
  large: {provider: recorded, output: "{{ large }}"}
  small-first: {combo: cascade, of: [small, large], accept: [{not: {contains: unsure}}]}
suites:
  intents:
    cases: intents.csv
    prompt: "Classify: {{ text }}"
    expect:
      - exact: "{{ label }}"
      - {name: one-word, length: {max: 1}, unit: words, gate: false}
thresholds:
  - min_pass_rate: 50%
  - {target: small-first, check: one-word, min_pass_rate: 100%}
