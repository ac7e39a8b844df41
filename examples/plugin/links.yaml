targets:
  lookup:
    provider: faq
    cutoff: 0.7
    entries:
      How do I return my shoes?: Print a label at https://help.shop.example/returns.
      Where is my order?: Follow it at https://shop.example/orders.

suites:
  support:
    expect:
      - links_only_to: [shop.example]
        subdomains: true
    cases:
      - {id: returns, input: "How can I return my shoes?", expect: [{contains: label}]}
      - {id: order, input: "Where's my order?", expect: [{contains: /orders}]}
      - {id: unknown, input: "Do you repair bicycles?", expect: [{contains: do not know}]}
