prompts:
  - file://code/prompts.py:short
  - file://code/prompts.py:conversation
providers:
  - id: file://code/provider.py
    label: shouting
    config: {mark: "!"}
  - id: python:code/provider.py:structured
    label: structured
tests:
  - description: inline
    vars: {topic: tides, least: 5}
    assert:
      - {type: python, value: "len(str(output)) > {{least}}"}
      - type: python
        value: |
          import re
          return bool(re.search(context["vars"]["topic"], str(output), re.I))
  - description: files
    vars: {topic: moons}
    metadata: {word: MOONS}
    assert:
      - {type: python, value: file://code/checks.py}
      - {type: python, value: "file://code/checks.py:share", threshold: 0.5, config: {of: 40}}
  - description: an object stays an object
    vars: {topic: stars}
    assert:
      - {type: python, value: "output['words'] > 1"}
      - {type: is-json}
  - description: the provider gives an error
    vars: {topic: secrets}
    assert:
      - {type: not-contains, value: anything}
