vars: {greeting: Hello, name: you, time: noon}
assert:
  - {type: contains, value: "{{name}}", weight: 2}
