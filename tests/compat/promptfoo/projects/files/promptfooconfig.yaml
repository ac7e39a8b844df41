prompts:
  - file://prompts/*.txt
  - file://prompts/table.csv
providers: [echo]
tests:
  - file://tests/*.yaml
  - tests/rows.json
  - file://tests/rows.jsonl
  - file://tests/generate.py:make
  - description: each document
    vars: {document: "file://documents/*.txt"}
    assert:
      - {type: contains, value: file://expected/phrase.txt}
  - description: data as a variable
    vars: {document: file://documents/order.yaml}
    assert:
      - {type: contains-json, value: file://expected/schema.json}
      - {type: contains-all, value: file://expected/words.yaml}
