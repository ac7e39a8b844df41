targets:
  extractor: {provider: python, function: "extractor.py:extract"}

suites:
  invoices:
    cases: invoices.jsonl
    system: >-
      Reply with one JSON object for the invoice: number, total (a number), currency (USD, EUR or
      GBP) and due (YYYY-MM-DD, or null if it names no due date).
    prompt: "{{ text }}"
    expect:
      - {name: shape, json_schema: {file: invoice.schema.json}}
      - {name: number, exact: "{{ number }}", extract: {json: number}}
      - {name: total, number: "{{ total }}", extract: {json: total}, weight: 2}
      - {name: currency-and-due, json_subset: "{{ rest }}"}

thresholds:
  - min_pass_rate: 85%                      # Whole invoices.
  - {check: number, min_pass_rate: 100%}    # One field.
