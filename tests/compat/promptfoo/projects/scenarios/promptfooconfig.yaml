prompts: ["{{greeting}}, {{name}}. It is {{ time }}"]
providers: [echo]
assertionTemplates:
  polite:
    type: not-icontains-any
    value: [oi, yo]
    metric: polite
defaultTest: file://default.yaml
tests:
  - description: outside the scenarios
    assert:
      - $ref: "#/assertionTemplates/polite"
  - description: without the defaults
    vars: {name: "{{greeting}} again"}
    options: {disableDefaultAsserts: true}
    assert:
      - {type: equals, value: "Hello, Hello again. It is noon"}
scenarios:
  - config:
      - vars: {greeting: Hola, expected: Hola}
        assert: [{type: starts-with, value: "{{expected}}"}]
      - vars: {greeting: Oi, expected: Olá, time: late}
        assert: [{type: starts-with, value: "{{expected}}"}]
    tests:
      - description: first
        vars: {name: [Ann, Bo]}
      - description: second
        vars: {time: early}
        assert:
          - $ref: "#/assertionTemplates/polite"
  - file://more.yaml
