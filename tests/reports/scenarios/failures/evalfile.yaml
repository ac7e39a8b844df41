targets:
  app: {provider: recorded, output: "{{ reply }}"}
suites:
  refunds:
    prompt: "{{ question }}"
    cases:
      - id: window
        vars: {question: "How long may I return shoes?", reply: "Within 30 days."}
        expect: [{contains: 30 days}]
      - id: late-return
        tags: [policy]
        vars: {question: "Is week three too late?", reply: "Returns are accepted for two weeks.\n"}
        expect: [{contains: 30 days}]
      - id: fee
        name: Return fee
        tags: [policy]
        vars: {question: "What does a return cost?", reply: "As an AI I guess:\n$7."}
        expect:
          - number: 5
          - not: {contains: as an AI}
      - id: greeting
        vars: {question: "Hi", reply: "What?"}
        expect: [{contains: hello}]
thresholds:
  - min_pass_rate: 25%
  - {tag: policy, min_pass_rate: 100%}
