targets:
  app: {provider: python, function: "app.py:answer"}

suites:
  handbook:
    cases: questions.csv
    prompt: "{{ question }}"
    paths: ["handbook/*.md"]      # With --changed, an edit to the handbook runs this suite.
    expect:
      # Each named check gets a line in the scorecard, which shows the stage that broke.
      - {name: retrieved, contains: "{{ fact }}", field: context}
      - {name: answered, contains: "{{ fact }}"}
      - {name: cited, contains: "[{{ page }}]"}
      - {name: grounded, python: "grounding.py:numbers_are_retrieved"}

  not-covered:
    expect: [{contains: does not cover}]
    cases:
      - {id: pets, input: "May I bring my dog to the office?"}
      - {id: parking, input: "Where can I park my car?"}

thresholds:
  - {suite: handbook, min_pass_rate: 85%}
  - {suite: handbook, check: grounded, min_pass_rate: 100%}
