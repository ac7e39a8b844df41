targets:
  app: echo
suites:
  orders:
    expect: [{python: "checks.py:in_stock"}]
    cases:
      - {id: boots, input: boots}
      - {id: clogs, input: clogs}
      - {id: mules, input: mules}
      - {id: pumps, input: pumps}
