targets:
  small: {provider: python, function: "models.py:small", price: {input: 0.1, output: 0.4}}
  medium: {provider: python, function: "models.py:medium", price: {input: 0.4, output: 1.6}}
  large: {provider: python, function: "models.py:large", price: {input: 3, output: 15}}

  cheapest: {combo: cost-optimized, of: [large, medium, small]}
  canary: {combo: weighted, of: [large, medium], weights: [80, 20]}
  majority: {combo: vote, of: [large, medium, small]}
  until-sure:
    combo: cascade
    of: [small, medium, large]
    accept: [{regex: '\d'}]
  second-opinion:
    combo: priority
    of: [{combo: vote, of: [small, medium], quorum: 2}, large]

suites:
  products:
    cases: products.csv
    prompt: What is {{ a }} times {{ b }}?
    extract: last_number
    expect: [{number: "{{ product }}"}]

thresholds:
  - min_pass_rate: 60%
  - {target: second-opinion, min_pass_rate: 85%}
