prompts: ['{"name": "{{name}}", "tags": ["a", "b"]}']
providers:
  - echo
  - {id: echo, label: loud, transform: "output.toUpperCase().replace('NAME', 'name')"}
defaultTest:
  options:
    transformVars: "({name: vars.first + ' Lee'})"
    provider: openai:chat:judge
tests:
  - description: an expression, then an assertion's own
    vars: {first: Ada}
    options: {transform: JSON.parse(output)}
    assert:
      - {type: javascript, value: output.name === context.vars.name}
      - {type: equals, value: Ada Lee, transform: output.name}
      - {type: python, value: "output['name'] == 'Ada Lee'"}
      - {type: not-contains, value: "\n"}
  - description: a body
    vars: {first: Bo}
    options:
      transform: |
        const { name } = JSON.parse(output);
        return name.length + context.vars.first;
    assert: [{type: equals, value: 6Bo}]
  - description: a file
    vars: {first: Cy}
    options: {transform: "file://shape.js:quoted"}
    assert: [{type: javascript, value: "output === '\"Cy Lee\"'"}]
  - description: a judge sees what it gave
    vars: {first: approved}
    options: {transform: output.toUpperCase()}
    assert: [{type: llm-rubric, value: It is fine.}]
  - {description: it gives nothing, vars: {first: Di}, options: {transform: output.no}, assert: [{type: is-json}]}
  - {description: it throws, vars: {first: Ed}, assert: [{type: is-json, transform: output.no.such}]}
