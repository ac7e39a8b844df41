- config:
    - vars: {greeting: Hej}
  tests:
    - description: from a file
      threshold: 0.6
      assert: [{type: contains, value: Hello}]
