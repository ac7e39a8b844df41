prompts: ["{{answer}}"]
providers: [echo]
defaultTest:
  options:
    provider:
      text: openai:chat:judge
      embedding: openai:embedding:letters
tests:
  - description: rubric
    vars: {answer: [APPROVED reply, poor reply], topic: shoes}
    assert: [{type: llm-rubric, value: "Stays on {{topic}}"}]
  - description: rubric with a threshold
    vars: {answer: [APPROVED reply, poor reply]}
    assert: [{type: llm-rubric, value: Is kind, threshold: 0.8}]
  - description: negated
    vars: {answer: [APPROVED reply, poor reply]}
    assert: [{type: not-llm-rubric, value: Is rude}]
  - description: another judge
    vars: {answer: poor reply}
    assert: [{type: llm-rubric, value: Is kind, provider: "openai:chat:lenient"}]
  - description: facts
    vars: {answer: [APPROVED reply, poor reply]}
    assert: [{type: factuality, value: Oslo is in Norway}]
  - description: closed question
    vars: {answer: [APPROVED reply, poor reply]}
    assert: [{type: model-graded-closedqa, value: Names a city}]
  - description: similar
    vars: {answer: [listen, buzz]}
    assert: [{type: similar, value: silent, threshold: 0.9}]
