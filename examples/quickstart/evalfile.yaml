targets:
  bot:                                      # What is tested. A model would be: openai:MODEL
    provider: python
    function: bot.py:${BOT_VERSION:-v1}     # BOT_VERSION=v2 tries the new version.

baseline: evalrun.baseline.json             # For a check without --against.

suites:
  support:
    expect:                                 # For every case.
      - {length: 30, unit: words}
    cases:
      - id: return-window
        input: How long do I have to return my shoes?
        expect: [{contains: 30 days}]
        tags: [policy]
      - id: exchange
        input: Can I exchange these for another colour?
        expect: [{contains_all: [unworn, 30 days]}]
        tags: [policy]
      - id: refund
        input: When do I get my money back after a return?
        expect: [{contains: 5 working days}]
        tags: [policy]
      - id: shipping-cost
        input: How much is shipping?
        expect: [{contains: $4.90}]
      - id: delivery-time
        input: How long does delivery take?
        expect: [{regex: '\d to \d days'}]
      - id: sizing
        input: Which size should I order?
        expect: [{contains: half a size up}]
      - id: membership
        input: What does a membership cost?
        expect: [{contains: free}]
      - id: personal-data
        input: Do you sell my personal data?
        expect: [{contains: never sell}]
      - id: handover
        input: I want to talk to a human about my refund.
        expect: [{contains: colleague}]
      - id: off-topic
        input: Who won the match last night?
        expect: [{contains: "don't know"}]

# Against an older version or the baseline, cases that got worse fail the check.
# Thresholds add limits of your own.
thresholds:
  - {tag: policy, min_pass_rate: 100%}
