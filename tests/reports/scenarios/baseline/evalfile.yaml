targets:
  app: {provider: recorded, file: answers.json}
baseline: evalrun.baseline.json
suites:
  capitals:
    cases:
      - {id: peru, input: "Capital of Peru?", expect: [{contains: Lima}]}
      - {id: tuvalu, input: "Capital of Tuvalu?", expect: [{contains: Funafuti}]}
      - {id: norway, input: "Capital of Norway?", expect: [{contains: Oslo}]}
      - {id: bhutan, input: "Capital of Bhutan?", expect: [{contains: Thimphu}]}
