targets:
  model:
    provider: openai
    model: m
    base_url: ${OPENAI_BASE_URL}
suites:
  echo:
    prompt: "{{ question }}"
    cases: cases.jsonl
    expect:
      - contains: "{{ wanted }}"
thresholds:
  - min_pass_rate: 90%
