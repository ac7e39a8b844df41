targets:
  sync: { provider: python, function: "functions.py:sync" }
  asynchronous: { provider: python, function: "functions.py:asynchronous" }
suites:
  echo:
    prompt: "{{ question }}"
    cases: cases.jsonl
    expect:
      - contains: "{{ wanted }}"
thresholds:
  - min_pass_rate: 90%
