targets:
  app: {provider: python, function: "bot.py:answer", concurrency: 1}
suites:
  moods:
    repeats: 4
    expect: [{exact: "yes"}]
    cases:
      - {id: steady, input: "yes"}
      - {id: moody, input: maybe}
      - {id: broken, input: "no"}
thresholds:
  - min_case_pass_rate: 50%
