name: Coding proficiency
description: Tracing, completing and debugging Python, JavaScript, TypeScript and SQL. No code is run.
system: >-
  Think as much as you need. End with a line of the form "Answer: ...", which holds only the answer,
  on that one line and with no explanation. For a gap marked ___, give only what goes in the gap.

# What follows the last "Answer:", or a reply of one line, without markup or a full stop.
extract:
  regex: '(?is)\A(?:.*\banswer[*\s]*:|(?=[^\n]*\s*\Z))[\s*]*(?:```\w*\n)?[`\s]*([^\n]*?)[ \t\r*`.]*(?:\n|\Z)'

cases:
  - id: cp-01
    name: Slice with a step
    tags: [python, tracing]
    input: |-
      What exactly does this Python 3 code print?

      ```python
      print(list(range(10))[7:1:-2])
      ```
    expect:
      - json_equals: [7, 5, 3]

  - id: cp-02
    name: Mutable default
    tags: [python, tracing]
    input: |-
      What exactly does this Python 3 code print?

      ```python
      def add(item, items=[]):
          items.append(item)
          return items

      add(1)
      add(2, [])
      print(add(3))
      ```
    expect:
      - json_equals: [1, 3]

  - id: cp-03
    name: Late binding
    tags: [python, tracing]
    input: |-
      What exactly does this Python 3 code print?

      ```python
      functions = [lambda: i * 2 for i in range(3)]
      print([f() for f in functions])
      ```
    expect:
      - json_equals: [4, 4, 4]

  - id: cp-04
    name: Floor division
    tags: [python, tracing]
    input: |-
      What exactly does this Python 3 code print?

      ```python
      print(-7 // 2 + -7 % 3)
      ```
    expect:
      - exact: '-2'

  - id: cp-05
    name: Spent generator
    tags: [python, tracing]
    input: |-
      What exactly does this Python 3 code print?

      ```python
      squares = (n * n for n in range(4))
      print(sum(squares) + sum(squares))
      ```
    expect:
      - exact: '14'

  - id: cp-06
    name: Recursion
    tags: [python, tracing]
    input: |-
      What exactly does this Python 3 code print?

      ```python
      def f(n):
          return n if n < 2 else f(n - 1) + 2 * f(n - 2)

      print(f(6))
      ```
    expect:
      - exact: '21'

  - id: cp-07
    name: Default sort
    tags: [javascript, tracing]
    input: |-
      What exactly does this JavaScript code print?

      ```javascript
      console.log([10, 9, 1, 100].sort().join("-"));
      ```
    expect:
      - exact: 1-10-100-9

  - id: cp-08
    name: Coercion
    tags: [javascript, tracing]
    input: |-
      What exactly does this JavaScript code print?

      ```javascript
      console.log(1 + 2 + "3" + 4);
      ```
    expect:
      - exact: '334'

  - id: cp-09
    name: Shallow copy
    tags: [javascript, tracing]
    input: |-
      What exactly does this JavaScript code print?

      ```javascript
      const a = { size: 1, inner: { size: 1 } };
      const b = { ...a };
      b.size = 5;
      b.inner.size = 7;
      console.log(a.size + a.inner.size);
      ```
    expect:
      - exact: '8'

  - id: cp-10
    name: Nullish default
    tags: [javascript, tracing]
    input: |-
      What exactly does this JavaScript code print?

      ```javascript
      const count = 0;
      console.log((count ?? 5) + (count || 20));
      ```
    expect:
      - exact: '20'

  - id: cp-11
    name: Counting a column
    tags: [sql, tracing]
    input: |-
      What number does the query return?

      ```sql
      CREATE TABLE orders (id INTEGER, customer TEXT, total INTEGER);
      INSERT INTO orders VALUES (1, 'ana', 30), (2, 'ana', 50), (3, 'ben', NULL), (4, 'cleo', 10);
      SELECT COUNT(total) FROM orders;
      ```
    expect:
      - number: 3

  - id: cp-12
    name: Comparing with NULL
    tags: [sql, tracing]
    input: |-
      What number does the query return?

      ```sql
      CREATE TABLE orders (id INTEGER, customer TEXT, total INTEGER);
      INSERT INTO orders VALUES (1, 'ana', 30), (2, 'ana', 50), (3, 'ben', NULL), (4, 'cleo', 10);
      SELECT COUNT(*) FROM orders WHERE total <> 30;
      ```
    expect:
      - number: 2

  - id: cp-13
    name: Self join
    tags: [sql, tracing]
    input: |-
      What number does the query return?

      ```sql
      CREATE TABLE orders (id INTEGER, customer TEXT, total INTEGER);
      INSERT INTO orders VALUES (1, 'ana', 30), (2, 'ana', 50), (3, 'ben', NULL), (4, 'cleo', 10);
      SELECT COUNT(*) FROM orders a JOIN orders b ON a.customer = b.customer;
      ```
    expect:
      - number: 6

  - id: cp-14
    name: Wrong starting value
    tags: [python, debugging]
    input: |-
      This should return the largest of a non-empty list of integers, which may be negative. Which line holds the bug? Give its number.

      ```python
      1  def largest(numbers):
      2      best = 0
      3      for n in numbers:
      4          if n > best:
      5              best = n
      6      return best
      ```
    expect:
      - regex: '(?i)^\W*(line )?2\W*$'

  - id: cp-15
    name: Endless search
    tags: [python, debugging]
    input: |-
      This binary search sometimes never ends. Which line holds the bug? Give its number.

      ```python
      1  def find(items, target):
      2      low, high = 0, len(items)
      3      while low < high:
      4          middle = (low + high) // 2
      5          if items[middle] < target:
      6              low = middle
      7          else:
      8              high = middle
      9      return low
      ```
    expect:
      - regex: '(?i)^\W*(line )?6\W*$'

  - id: cp-16
    name: Off by one
    tags: [javascript, debugging]
    input: |-
      This should add up an array of numbers, but returns NaN. Which line holds the bug? Give its number.

      ```javascript
      1  function sum(values) {
      2    let total = 0;
      3    for (let i = 0; i <= values.length; i++) {
      4      total += values[i];
      5    }
      6    return total;
      7  }
      ```
    expect:
      - regex: '(?i)^\W*(line )?3\W*$'

  - id: cp-17
    name: Reverse a string
    tags: [python, writing]
    input: |-
      The function should return its text reversed. What replaces ___?

      ```python
      def reverse(text):
          return text[___]
      ```
    expect:
      - regex: '^(text)?\[?\s*(-1|len\(text\)( ?- ?1)?)?\s*:\s*:\s*-1\s*\]?$'

  - id: cp-18
    name: Dictionary with a default
    tags: [python, writing]
    input: |-
      The loop should count each word. What replaces ___?

      ```python
      counts = {}
      for word in words:
          counts[word] = counts.___(word, 0) + 1
      ```
    expect:
      - regex: ^(get|setdefault|pop)$

  - id: cp-19
    name: Fold an array
    tags: [javascript, writing]
    input: |-
      The result should be the product of the numbers. What replaces ___?

      ```javascript
      const product = numbers.___((a, b) => a * b, 1);
      ```
    expect:
      - regex: '^reduce(Right)?$'

  - id: cp-20
    name: Filter on groups
    tags: [sql, writing]
    input: |-
      The query should list customers with more than one order. What replaces ___?

      ```sql
      SELECT customer FROM orders GROUP BY customer ___ COUNT(*) > 1;
      ```
    expect:
      - regex: '(?i)^having$'

  - id: cp-21
    name: Optional properties
    tags: [typescript, writing]
    input: |-
      Use a built-in utility type to make every property of User optional. What replaces ___?

      ```typescript
      type UserPatch = ___<User>;
      ```
    expect:
      - regex: '^Partial(<User>)?$'

  - id: cp-22
    name: Union of keys
    tags: [typescript, writing]
    input: |-
      Field should be the union of the property names of User. What replaces ___?

      ```typescript
      type Field = ___ User;
      ```
    expect:
      - regex: '^keyof( User)?$'

  - id: cp-23
    name: Time complexity
    tags: [python, complexity]
    input: |-
      What is the time complexity of this loop in n? Give the letter.

      ```python
      while n > 1:
          n //= 2
      ```

      A) O(1)
      B) O(log n)
      C) O(n)
      D) O(n log n)
    expect:
      - choice: B
