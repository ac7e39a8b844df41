prompts: ["{{reply}}"]
providers: [echo]
defaultTest:
  options: {transform: file://shape.py}
tests:
  - description: for the whole test
    vars: {reply: ["thinking ANSWER: 42", "42 ANSWER: 41"]}
    assert:
      - {type: equals, value: 42}
      - {type: not-contains, value: ANSWER}
  - description: then for one assertion
    vars: {reply: ['ANSWER: {"city": "Oslo"}', 'ANSWER: {"city": "Rome"}']}
    assert:
      - {type: is-json}
      - {type: python, value: "output['city'] == 'Oslo'", transform: "file://shape.py:parsed"}
      - {type: equals, value: {city: Oslo}, transform: "file://shape.py:parsed"}
