description: Translations, on two models
prompts:
  - file://prompts.txt
  - id: file://formal.md
    label: formal
providers:
  - openai:gpt-4o-mini
  - id: openai:chat:gpt-4o
    label: warm
    config: {temperature: 0.7, max_tokens: 200, stop: [END], seed: 3}
  - id: openai:o3-mini
    prompts: [formal]
defaultTest:
  vars: {tone: plain}
  assert:
    - {type: icontains, value: "{{language}}"}
    - {type: not-contains, value: As an AI}
tests:
  - description: every language and phrase
    vars:
      language: [French, Norwegian]
      text: [Good morning, 'She said "no"']
    assert:
      - {type: contains, value: Good}
  - description: YAML 1.2 scalars
    vars: {language: No, text: 1:30, tone: 010}
    assert:
      - {type: contains-all, value: [No, 1:30]}
      - {type: regex, value: '\b10\b'}
  - description: a variable is missing
    vars: {language: Czech}
    assert:
      - {type: not-icontains, value: undefined}
