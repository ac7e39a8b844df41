# The project that wrote the files beside it.
targets:
  good: {provider: recorded, output: "{{ want }}"}
  app: {provider: python, function: "app.py:answer"}
  first: {combo: priority, of: [app, good]}
baseline: baseline.json
suites:
  shop:
    prompt: "{{ question }}"
    repeats: 2
    expect:
      - {contains: "{{ want }}", name: fact}
      - any: [{number: 30}, {length: 40}]
    cases:
      - {id: returns, vars: {question: "How long?", want: 30 days}, tags: [policy]}
      - {id: snow, name: 雪, vars: {question: "Weather?", want: 雪}}
  chat:
    targets: [app]
    tools: [{name: stock, result: 12 pairs}]
    cases:
      - id: talk
        turns:
          - {input: "In stock?", expect: [{tool_called: stock}]}
          - {input: "How long?", expect: [{contains: 30 days}]}
thresholds:
  - {tag: policy, min_pass_rate: 100%}
