name: Coding, with tests
description: Writing and mending small Python functions. The code is run against tests, in the sandbox.
system: Reply with the whole function in one Python code block. Use only the standard library.

cases:
  - id: ct-01
    name: Run lengths
    tags: [python, strings]
    input: |-
      Write `run_lengths(text)`, which returns a list of (character, count) tuples, one for each
      run of equal characters, in order.
    expect:
      - run_tests: |
          assert run_lengths("aabccc") == [("a", 2), ("b", 1), ("c", 3)]
          assert run_lengths("aba") == [("a", 1), ("b", 1), ("a", 1)]
          assert run_lengths("") == []

  - id: ct-02
    name: Drop repeats
    tags: [python, lists]
    input: |-
      Write `unique(items)`, which returns a list of the items without repeats, each where it
      first occurs.
    expect:
      - run_tests: |
          assert unique([3, 1, 3, 2, 1]) == [3, 1, 2]
          assert unique(["b", "a", "b"]) == ["b", "a"]
          assert unique([]) == []

  - id: ct-03
    name: Batches
    tags: [python, lists]
    input: |-
      Write `batches(items, size)`, which splits a list into a list of lists of that size, of
      which the last may be shorter.
    expect:
      - run_tests: |
          assert batches([1, 2, 3, 4, 5], 2) == [[1, 2], [3, 4], [5]]
          assert batches([1, 2], 2) == [[1, 2]]
          assert batches([], 3) == []

  - id: ct-04
    name: Leap years
    tags: [python, numbers]
    input: |-
      Write `is_leap(year)`, which returns whether the year is a leap year in the Gregorian
      calendar.
    expect:
      - run_tests: |
          assert is_leap(2024) and is_leap(2000)
          assert not is_leap(1900)
          assert not is_leap(2023)

  - id: ct-05
    name: Median
    tags: [python, numbers]
    input: |-
      Write `median(numbers)`, which returns the median of a non-empty list, without changing the
      list.
    expect:
      - run_tests: |
          assert median([9, 1, 4]) == 4
          assert median([4, 1, 3, 2]) == 2.5
          assert median(given := [3, 1, 2]) == 2 and given == [3, 1, 2]

  - id: ct-06
    name: Brackets
    tags: [python, strings]
    input: |-
      Write `balanced(text)`, which returns whether the brackets (), [] and {} in the text are
      closed in the right order, ignoring other characters.
    expect:
      - run_tests: |
          assert balanced("f(a[0], {})") and balanced("")
          assert not balanced("([)]")
          assert not balanced("((") and not balanced(")(")

  - id: ct-07
    name: Merge intervals
    tags: [python, algorithms]
    input: |-
      Write `merge(intervals)`, which takes (start, end) tuples in any order, merges those that
      overlap or share an end, and returns a sorted list of tuples.
    expect:
      - run_tests: |
          assert merge([(5, 6), (1, 3), (2, 4)]) == [(1, 4), (5, 6)]
          assert merge([(1, 9), (2, 3), (9, 10)]) == [(1, 10)]
          assert merge([]) == []

  - id: ct-08
    name: Flatten
    tags: [python, recursion]
    input: |-
      Write `flatten(items)`, which returns one flat list from lists nested to any depth, keeping
      strings whole.
    expect:
      - run_tests: |
          assert flatten([1, [2, [3, [4]]], 5]) == [1, 2, 3, 4, 5]
          assert flatten(["ab", ["cd"]]) == ["ab", "cd"]
          assert flatten([[], [[]]]) == []

  - id: ct-09
    name: Durations
    tags: [python, parsing]
    input: |-
      Write `seconds(text)`, which turns a duration such as "1h30m15s" into a number of seconds.
      Any of the three parts may be missing.
    expect:
      - run_tests: |
          assert seconds("1h30m15s") == 5415
          assert seconds("90m") == 5400
          assert seconds("12h5s") == 43205

  - id: ct-10
    name: Versions
    tags: [python, parsing]
    input: |-
      Write `newest(versions)`, which returns the highest of a list of versions such as "1.10.2",
      comparing each part as a number.
    expect:
      - run_tests: |
          assert newest(["1.9.0", "1.10.0", "1.2.30"]) == "1.10.0"
          assert newest(["2.0.0", "10.0.0"]) == "10.0.0"

  - id: ct-11
    name: Roman numerals
    tags: [python, parsing]
    input: |-
      Write `from_roman(text)`, which returns the value of a Roman numeral in capitals.
    expect:
      - run_tests: |
          assert from_roman("VIII") == 8
          assert from_roman("XLIX") == 49
          assert from_roman("MCMXCIV") == 1994

  - id: ct-12
    name: Fewest coins
    tags: [python, algorithms]
    input: |-
      Write `fewest_coins(coins, amount)`, which returns the least number of coins that add up to
      the amount, or -1 if none do. Each coin may be used many times.
    expect:
      - run_tests: |
          assert fewest_coins([1, 3, 4], 6) == 2
          assert fewest_coins([5], 3) == -1
          assert fewest_coins([2], 0) == 0

  - id: ct-13
    name: Most common word
    tags: [python, strings]
    input: |-
      Write `commonest(text)`, which returns the most frequent word in lower case, ignoring case.
      Words are separated by whitespace, and a tie goes to the first in the alphabet.
    expect:
      - run_tests: |
          assert commonest("The cat saw the dog") == "the"
          assert commonest("pear apple") == "apple"
          assert commonest("b  a\nb") == "b"

  - id: ct-14
    name: Rotate a grid
    tags: [python, lists]
    input: |-
      Write `rotate(grid)`, which returns a rectangular list of lists turned a quarter clockwise,
      as a list of lists.
    expect:
      - run_tests: |
          assert rotate([[1, 2], [3, 4]]) == [[3, 1], [4, 2]]
          assert rotate([[1, 2, 3]]) == [[1], [2], [3]]

  - id: ct-15
    name: Spreadsheet columns
    tags: [python, numbers]
    input: |-
      Write `column(number)`, which returns the name of a spreadsheet column: 1 is "A", 26 is "Z"
      and 27 is "AA".
    expect:
      - run_tests: |
          assert column(1) == "A" and column(26) == "Z"
          assert column(52) == "AZ"
          assert column(703) == "AAA"

  - id: ct-16
    name: Merge settings
    tags: [python, recursion]
    input: |-
      Write `overlay(base, extra)`, which returns a new dict with the keys of both. Where both
      values are dicts they are merged in the same way, and otherwise extra wins.
    expect:
      - run_tests: |
          assert overlay({"a": {"x": 1}, "b": 1}, {"a": {"y": 2}}) == {"a": {"x": 1, "y": 2}, "b": 1}
          assert overlay({"a": {"x": 1}}, {"a": 0}) == {"a": 0}
          assert overlay(base := {"a": 1}, {"b": 2}) == {"a": 1, "b": 2} and base == {"a": 1}

  - id: ct-17
    name: Shortest path
    tags: [python, algorithms]
    input: |-
      Write `hops(graph, start, end)`, which takes a dict from each node to a list of the nodes
      that it leads to, and returns the fewest steps from start to end, or None if there is no
      way.
    expect:
      - run_tests: |
          assert hops({1: [2, 4], 2: [3], 3: [4], 4: []}, 1, 4) == 1
          assert hops({1: [2], 2: [1], 3: []}, 1, 3) is None
          assert hops({1: []}, 1, 1) == 0

  - id: ct-18
    name: Mend a search
    tags: [python, debugging]
    input: |-
      Write `find(items, wanted)`, which returns the index of wanted in a sorted list, or -1. This
      version misses some items, so mend it:

      ```python
      def find(items, wanted):
          low, high = 0, len(items) - 1
          while low < high:
              middle = (low + high) // 2
              if items[middle] == wanted:
                  return middle
              if items[middle] < wanted:
                  low = middle + 1
              else:
                  high = middle - 1
          return -1
      ```
    expect:
      - run_tests: |
          assert [find([1, 3, 5, 7], n) for n in (1, 3, 5, 7)] == [0, 1, 2, 3]
          assert find([1, 3], 2) == -1 and find([], 2) == -1

  - id: ct-19
    name: Mend a default
    tags: [python, debugging]
    input: |-
      Write `tagged(tag, tags=None)`, which returns a new list of the tags followed by tag. This
      version remembers earlier calls and changes its argument, so mend it:

      ```python
      def tagged(tag, tags=[]):
          tags.append(tag)
          return tags
      ```
    expect:
      - run_tests: |
          assert tagged("a") == ["a"] and tagged("b") == ["b"]
          assert tagged("b", given := ["a"]) == ["a", "b"] and given == ["a"]

  - id: ct-20
    name: Split a bill
    tags: [python, numbers]
    input: |-
      Write `shares(cents, people)`, which returns a list of whole shares that add up to cents and
      differ by at most 1, the larger ones first.
    expect:
      - run_tests: |
          assert shares(100, 3) == [34, 33, 33]
          assert shares(2, 4) == [1, 1, 0, 0]
          assert shares(9, 3) == [3, 3, 3]
