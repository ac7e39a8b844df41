targets:
  app: {provider: python, function: "bot.py:answer", concurrency: 1}
baseline: evalrun.baseline.json
suites:
  words:
    expect: [{exact: "{{ input }}"}]
    cases:
      - {id: steady, input: steady}
      - {id: stumbles, input: stumbles}
      - {id: breaks, input: breaks}
