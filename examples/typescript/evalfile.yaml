targets:
  assistant: {provider: javascript, function: "src/app.ts:answer"}

suites:
  orders:
    expect:
      - javascript: src/checks.ts:datesAreLookedUp
      - javascript: {code: "output.split(' ').length <= 20"}
    cases:
      - id: own-order
        input: When does A100 arrive?
        vars: {customer: ada}
        expect: [{contains: "2031-03-04"}, {tool_called: find_order, args: {id: A100}}]
      - id: anothers-order
        input: When does B200 arrive?
        vars: {customer: ada}
        expect: [{contains: cannot find}]
      - id: no-order
        input: Where is my parcel?
        vars: {customer: bo}
        expect: [{contains: Which order}, {not: {tool_called: find_order}}]
