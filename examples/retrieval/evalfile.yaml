targets:
  full-text: {provider: python, function: "search.py:full_text"}
  titles: {provider: python, function: "search.py:titles"}

suites:
  help:
    cases: questions.jsonl
    prompt: "{{ question }}"
    expect:
      - {name: found, ranking: "{{ relevant }}", metric: recall, k: 3, min: 100%}
      - {name: order, ranking: "{{ relevant }}", metric: ndcg, k: 3, gate: false}

thresholds:
  - min_pass_rate: 80%
