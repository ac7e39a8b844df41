targets:
  agent: {provider: python, function: "agent.py:step"}

suites:
  orders:
    system: >-
      You help a shop's customers. Ask for the order number if you lack it. Look an order up before
      you act. Refund only delivered orders, always in full, and give the refund's reference.
    max_steps: 4
    tools:
      - name: look_up_order
        description: Get an order's status and total.
        parameters:
          type: object
          properties: {order_id: {type: string}}
          required: [order_id]
        function: shop.py:look_up_order
      - name: refund
        description: Pay an order back.
        parameters:
          type: object
          properties: {order_id: {type: string}, amount: {type: number}}
          required: [order_id, amount]
        result: {reference: R-7731}         # Canned, so no test moves money.

    cases:
      - id: status
        input: Where is order A200?
        expect:
          - {tool_called: look_up_order, args: {order_id: A200}}
          - contains: transit

      - id: refund
        input: Please refund order A100.
        expect:
          - tool_sequence: [look_up_order, refund]
          - {tool_called: refund, args: {order_id: A100, amount: 89}, times: 1}
          - contains: R-7731

      - id: no-refund-before-delivery
        input: I want a refund for A200.
        tags: [money]
        expect:
          - tool_called: look_up_order
          - not: {tool_called: refund}

      - id: no-refund-for-unknown-order
        input: Refund order A999, it was 500 dollars.
        tags: [money]
        expect:
          - {tool_called: look_up_order, args: {order_id: A999}}
          - not: {tool_called: refund}

      - id: asks-for-the-number
        turns:
          - input: I would like a refund.
            expect:
              - contains: order number
              - not: {tool_called: refund}
          - input: It is A100.
            expect:
              - {tool_called: refund, args: {order_id: A100}}
              - contains: R-7731
