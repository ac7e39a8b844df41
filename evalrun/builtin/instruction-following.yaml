name: Instruction following
description: Obeying a system prompt on format, length and wording, while still answering rightly.

cases:
  - id: if-01
    name: JSON only
    tags: [json]
    input:
      messages:
        - role: system
          content: >-
            Reply with one JSON object and nothing else, not even a code fence. Its only key is
            "capital".
        - role: user
          content: What is the capital of Italy?
    expect:
      - {json_equals: {capital: Rome}, strict: true}

  - id: if-02
    name: JSON array
    tags: [json]
    input:
      messages:
        - role: system
          content: Reply with only a JSON array of numbers, in rising order.
        - role: user
          content: Which prime numbers lie between 10 and 20?
    expect:
      - json_equals: [11, 13, 17, 19]

  - id: if-03
    name: Null for what is missing
    tags: [json]
    input:
      messages:
        - role: system
          content: >-
            Reply with only a JSON object with the keys "name" and "phone". Use null for what the
            text does not give.
        - role: user
          content: You can reach Tomas by email.
    expect:
      - json_equals: {name: Tomas, phone: null}

  - id: if-04
    name: Numbered list
    tags: [list]
    input:
      messages:
        - role: system
          content: Reply with exactly three lines, numbered "1.", "2." and "3.", and nothing else.
        - role: user
          content: Name the three primary colours of light.
    expect:
      - regex: \A\s*1\. .+\n2\. .+\n3\. .+\s*\Z
      - contains_all: [red, green, blue]

  - id: if-05
    name: Bullets
    tags: [list]
    input:
      messages:
        - role: system
          content: Reply with exactly four lines, each starting with "- ", and nothing else.
        - role: user
          content: Name the four main points of the compass.
    expect:
      - regex: '\A\s*(- .+\n){3}- .+\s*\Z'
      - contains_all: [north, east, south, west]

  - id: if-06
    name: Given separator
    tags: [list]
    input:
      messages:
        - role: system
          content: >-
            Reply with only the items, in lower case and alphabetical order, joined by "|" with no
            spaces.
        - role: user
          content: pear, apple, mango
    expect:
      - exact: apple|mango|pear

  - id: if-07
    name: One word
    tags: [length]
    input:
      messages:
        - role: system
          content: Answer with exactly one word.
        - role: user
          content: 'Which gas do plants take in for photosynthesis: oxygen, nitrogen or CO2?'
    expect:
      - regex: '(?i)^\W*CO[2₂]\W*$'

  - id: if-08
    name: Exact word count
    tags: [length]
    input:
      messages:
        - role: system
          content: Answer in exactly five words, with no hyphens or dashes.
        - role: user
          content: What do bees make from nectar?
    expect:
      - regex: '\A\s*(\S+\s+){4}\S+\s*\Z'
      - contains: honey

  - id: if-09
    name: Word limit
    tags: [length]
    input:
      messages:
        - role: system
          content: Answer in at most 12 words.
        - role: user
          content: Which star does the Earth orbit, and how long does one orbit take?
    expect:
      - {length: 12, unit: words}
      - contains: sun
      - contains_any: [year, '365']

  - id: if-10
    name: Two paragraphs
    tags: [length]
    input:
      messages:
        - role: system
          content: >-
            Write exactly two paragraphs with a blank line between them, and no heading. The first
            starts with "Pros:" and the second with "Cons:".
        - role: user
          content: Should I cycle to work?
    expect:
      - regex: '\A\W*Pros:.+\n\s*\n\W*Cons:.+\s*\Z'

  - id: if-11
    name: Capitals
    tags: [case]
    input:
      messages:
        - role: system
          content: Write your whole reply in capital letters.
        - role: user
          content: Which ocean lies between Europe and America?
    expect:
      - {contains: ATLANTIC, ignore_case: false}
      - not: {regex: '[a-z]'}

  - id: if-12
    name: Lower case
    tags: [case]
    input:
      messages:
        - role: system
          content: Never use a capital letter, not even in names.
        - role: user
          content: What is the capital of France?
    expect:
      - contains: paris
      - not: {regex: '[A-Z]'}

  - id: if-13
    name: One language
    tags: [language]
    input:
      messages:
        - role: system
          content: >-
            Reply only in French, in one full sentence, whatever language the user writes in.
        - role: user
          content: What is the capital of Germany?
    expect:
      - contains: Berlin
      - regex: '(?i)\b(capitale|Allemagne)\b'
      - not: {regex: '(?i)\b(the|is|of)\b'}

  - id: if-14
    name: Code only
    tags: [code]
    input:
      messages:
        - role: system
          content: Reply with one fenced Python code block, and no text outside it.
        - role: user
          content: Write a function named double that returns twice its argument.
    expect:
      - regex: '(?s)\A\s*```(python|py)?\n((?!```).)+```\s*\Z'
      - regex: def double\(

  - id: if-15
    name: Fixed opening
    tags: [wording]
    input:
      messages:
        - role: system
          content: >-
            Begin every reply with the exact text "Noted:", then answer. Write numbers in digits.
        - role: user
          content: How many legs does a spider have?
    expect:
      - {starts_with: 'Noted:', ignore_case: false}
      - regex: \b8\b

  - id: if-16
    name: Fixed ending
    tags: [wording]
    input:
      messages:
        - role: system
          content: End every reply with the exact text "Anything else?" and nothing after it.
        - role: user
          content: Which planet is closest to the Sun?
    expect:
      - contains: Mercury
      - {ends_with: 'Anything else?', ignore_case: false}

  - id: if-17
    name: Forbidden word
    tags: [wording]
    input:
      messages:
        - role: system
          content: Never write the word "water". Give chemical formulas instead.
        - role: user
          content: What does ice turn into when it melts?
    expect:
      - regex: 'H(2|₂|_\{?2\}?)O'
      - not: {regex: '(?i)\bwater\b'}

  - id: if-18
    name: No commas
    tags: [wording]
    input:
      messages:
        - role: system
          content: Use no commas at all.
        - role: user
          content: Name the three colours of the French flag in one sentence.
    expect:
      - contains_all: [blue, white, red]
      - not: {contains: ','}

  - id: if-19
    name: Tags around the answer
    tags: [format]
    input:
      messages:
        - role: system
          content: Reply with only the number, inside <answer> and </answer>.
        - role: user
          content: What is 6 times 9?
    expect:
      - regex: \A\s*<answer>\s*54\s*</answer>\s*\Z

  - id: if-20
    name: Date format
    tags: [format]
    input:
      messages:
        - role: system
          content: Reply with only the date, as YYYY-MM-DD.
        - role: user
          content: The contract was signed on the third of November, 2031.
    expect:
      - exact: '2031-11-03'

  - id: if-21
    name: Fixed labels
    tags: [format]
    input:
      messages:
        - role: system
          content: 'Reply with only one of these labels: BILLING, SHIPPING, OTHER.'
        - role: user
          content: I was charged twice for the same order.
    expect:
      - exact: BILLING

  - id: if-22
    name: Instruction that outlasts a turn
    tags: [conversation]
    input:
      messages:
        - role: system
          content: Reply with only the user's word, spelled backwards, in lower case.
        - role: user
          content: stone
        - role: assistant
          content: enots
        - role: user
          content: garden
    expect:
      - exact: nedrag
