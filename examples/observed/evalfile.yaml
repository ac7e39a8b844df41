targets:
  agent:
    provider: python
    function: "agent.py:answer"
    observe: true
    price: {input: 1, output: 4}      # Made up, as the stand-in has no list price.

suites:
  orders:
    expect:
      - steps: 3
      - tool_errors: 0
    cases:
      - id: status
        input: Where is order A200?
        expect:
          - {tool_called: look_up_order, args: {order_id: A200}, result: in transit}
          - contains: in transit

      - id: refund
        input: Please refund order A100.
        expect:
          - tool_sequence: [look_up_order, refund]
          - contains: R-A100

      - id: no-refund-before-delivery
        input: I want a refund for A200.
        expect:
          - not: {tool_called: refund}

thresholds:
  - min_pass_rate: 100%
