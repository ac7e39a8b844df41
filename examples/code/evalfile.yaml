targets:
  careful: {provider: recorded, output: "{{ careful }}"}
  hasty: {provider: recorded, output: "{{ hasty }}"}

suites:
  helpers:
    cases: tasks.jsonl
    prompt: "{{ task }} Reply with one block of Python."
    expect:
      - run_tests: "{{ tests }}"

thresholds:
  - min_pass_rate: 100%
