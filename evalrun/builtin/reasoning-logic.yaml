name: Reasoning and logic
description: Deduction, word problems, sequences, counting and dates, each with one right answer.
system: >-
  Think as much as you need. End with a line of the form "Answer: ...", which holds only the answer,
  with no units or explanation. Write numbers in digits.

# What follows the last "Answer:", or a reply of one line, without markup or a full stop.
extract:
  regex: '(?is)\A(?:.*\banswer[*\s]*:|(?=[^\n]*\s*\Z))[\s*]*(?:```\w*\n)?[`\s]*([^\n]*?)[ \t\r*`.]*(?:\n|\Z)'

cases:
  - id: rl-01
    name: Chain of inclusion
    tags: [deduction]
    input: All florps are grunts. No grunt can swim. Can any florp swim? Say yes or no.
    expect:
      - regex: '(?i)^\W*no\W*$'

  - id: rl-02
    name: Affirming the consequent
    tags: [deduction]
    input: >-
      Whenever it rains, the street is wet. The street is wet. Does it follow logically that it
      has rained? Say yes or no.
    expect:
      - regex: '(?i)^\W*no\W*$'

  - id: rl-03
    name: Order of finishing
    tags: [deduction]
    input: >-
      Ana finished before Ben. Cleo finished after Dev. Ben finished before Dev. Who of the four
      finished third?
    expect:
      - regex: '(?i)^\W*Dev\W*$'

  - id: rl-04
    name: Truth-tellers and liars
    tags: [deduction]
    input: >-
      Each of Ivo, Jun and Kai either always lies or always tells the truth. Ivo says "Jun lies".
      Jun says "Kai lies". Kai says "Ivo and Jun both lie". Which one tells the truth?
    expect:
      - regex: '(?i)^\W*Jun\W*$'

  - id: rl-05
    name: Labelled boxes
    tags: [deduction]
    input: >-
      A coin is in one of three boxes. The red box says "It is in here". The blue box says "It is
      not in here". The green box says "It is not in the red box". Exactly one label is true. What
      colour is the box with the coin?
    expect:
      - regex: '(?i)^\W*(the )?blue( box)?\W*$'

  - id: rl-06
    name: Change from a purchase
    tags: [word-problem]
    input: >-
      Pens cost $3 each and notebooks $7 each. Lena buys 4 pens and 3 notebooks, and pays with
      $50. How many dollars does she get back?
    expect:
      - number: 17

  - id: rl-07
    name: Sum and difference
    tags: [word-problem]
    input: >-
      A kettle and a mug cost $46 together. The kettle costs $40 more than the mug. How many
      dollars does the mug cost?
    expect:
      - number: 3

  - id: rl-08
    name: Working together
    tags: [word-problem]
    input: >-
      One pump fills a tank in 12 hours, another in 6 hours. How many hours do they take together?
    expect:
      - number: 4

  - id: rl-09
    name: Average speed
    tags: [word-problem]
    input: >-
      A cyclist rides 60 km at 30 km/h and comes back the same way at 20 km/h. What is the average
      speed for the whole trip, in km/h?
    expect:
      - number: 24

  - id: rl-10
    name: Ages
    tags: [word-problem]
    input: >-
      A father is 4 times as old as his daughter. In 18 years he will be twice as old as she is
      then. How old is the daughter now?
    expect:
      - number: 9

  - id: rl-11
    name: Growing gaps
    tags: [sequence]
    input: 'What comes next: 3, 4, 7, 12, 19, 28?'
    expect:
      - number: 39

  - id: rl-12
    name: Double and add
    tags: [sequence]
    input: 'What comes next: 2, 5, 11, 23, 47?'
    expect:
      - number: 95

  - id: rl-13
    name: Comparing decimals
    tags: [comparison]
    input: 'Which is the largest: 7.8, 7.75 or 7.125?'
    expect:
      - number: 7.8

  - id: rl-14
    name: Comparing fractions
    tags: [comparison]
    input: 'Which is the largest: 5/8, 2/3 or 7/11? Give it in the form a/b.'
    expect:
      - regex: '^\W*(2\s*/\s*3|\\?d?frac\{2\}\{3)\W*$'

  - id: rl-15
    name: Rise, then fall
    tags: [percentage]
    input: >-
      A price of $200 rises by 30%, and the new price then falls by 30%. What is the final price
      in dollars?
    expect:
      - number: 182

  - id: rl-16
    name: Price before a discount
    tags: [percentage]
    input: A coat costs $68 after a discount of 15%. What did it cost before, in dollars?
    expect:
      - number: 80

  - id: rl-17
    name: Handshakes
    tags: [counting]
    input: >-
      Nine people each shake hands once with each of the others. How many handshakes are there?
    expect:
      - number: 36

  - id: rl-18
    name: Fence posts
    tags: [counting]
    input: >-
      A straight fence is 42 metres long, with a post every 3 metres and at both ends. How many
      posts does it have?
    expect:
      - number: 15

  - id: rl-19
    name: Multiples
    tags: [counting]
    input: How many whole numbers from 1 to 100 are divisible by 4 or by 6, or by both?
    expect:
      - number: 33

  - id: rl-20
    name: Two dice
    tags: [probability]
    input: Of the 36 outcomes of rolling two six-sided dice, how many have a sum of at least 9?
    expect:
      - number: 10

  - id: rl-21
    name: Weekday far ahead
    tags: [dates]
    input: Today is Wednesday. What day of the week is it in 100 days?
    expect:
      - regex: '(?i)^\W*Friday\W*$'

  - id: rl-22
    name: Across a leap day
    tags: [dates]
    input: How many days after 20 February 2028 is 5 March 2028?
    expect:
      - number: 14
