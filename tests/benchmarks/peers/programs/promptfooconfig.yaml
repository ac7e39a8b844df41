prompts: ["{{question}}"]
providers: [openai:chat:m]
defaultTest:
  assert:
    - { type: contains, value: "{{wanted}}" }
tests: file://tests.jsonl
