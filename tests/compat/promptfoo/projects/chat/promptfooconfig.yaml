prompts:
  - file://chat.json
  - file://chat.yaml
  - file://chats.jsonl
  - label: dumped
    raw: |
      [{"role": "system", "content": "Be brief."}, {"role": "user", "content": {{ question | dump }}}]
  - file://history.j2
providers:
  - openai:chat:gpt-4o-mini
tests:
  - description: quotes and line breaks
    vars:
      question: "Is \"C:\\temp\" a path?\nSay 雪."
      shop: shoes
      history: [{user: Hi, assistant: Hello}]
    assert:
      - {type: contains, value: 雪}
      - {type: icontains, value: shoes}
  - description: no history
    vars: {question: Where is my order?, shop: hats, history: []}
    assert:
      - {type: contains, value: order}
      - {type: finish-reason, value: stop}
      - {type: latency, threshold: 60000}
