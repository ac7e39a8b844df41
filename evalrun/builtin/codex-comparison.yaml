name: Coding chores
description: >-
  Small everyday edits, for comparing coding models side by side. The checks read the code that the
  model writes and never run it, so each task says which construct to use.
system: Reply with code only, with no comments or explanation. Keep the names that you are given.

cases:
  - id: cx-01
    name: Loop to comprehension
    tags: [refactor, python]
    input: |-
      Rewrite this as one assignment with a list comprehension.

      ```python
      names = []
      for user in users:
          if user.active:
              names.append(user.name)
      ```
    expect:
      - regex: 'names\s*=\s*\[\s*user\.name\s+for\s+user\s+in\s+users\s+if\s+user\.active\s*\]'

  - id: cx-02
    name: Concatenation to f-string
    tags: [refactor, python]
    input: |-
      Rewrite the right side as one f-string that gives the same text.

      ```python
      label = name + " (" + str(count) + ")"
      ```
    expect:
      - regex: 'label\s*=\s*f([''"])\{name\} \(\{(count(!s)?|str\(count\))\}\)\1'

  - id: cx-03
    name: Optional chaining
    tags: [refactor, javascript]
    input: |-
      Rewrite this with optional chaining. Both user and address may be missing.

      ```javascript
      const city = user && user.address && user.address.city;
      ```
    expect:
      - regex: 'city\s*=\s*user\?\.address\?\.city\b'

  - id: cx-04
    name: Closing a file
    tags: [refactor, python]
    input: |-
      Rewrite this with a with statement, so that the file is always closed.

      ```python
      file = open(path)
      text = file.read()
      file.close()
      ```
    expect:
      - regex: 'with\s+open\(path\b[^\n]*\)\s+as\s+file:\s+text\s*=\s*file\.read\(\)'
      - not: {regex: \.close\(}

  - id: cx-05
    name: Test for an exception
    tags: [unit-test, python]
    input: >-
      Write a pytest test, using pytest.raises in a with statement, that divide(1, 0) raises
      ZeroDivisionError.
    expect:
      - regex: def test\w*\(
      - regex: 'with\s+(pytest\.)?raises\(\s*ZeroDivisionError\b[^\n]*:\s+(\w+\s*=\s*)?divide\(1,\s*0\)'

  - id: cx-06
    name: Comparing floats in a test
    tags: [unit-test, python]
    input: |-
      This assertion fails through rounding. Fix it with pytest's helper for approximate equality.

      ```python
      assert total([0.1, 0.2]) == 0.3
      ```
    expect:
      - regex: 'assert\s+total\(\[0\.1,\s*0\.2\]\)\s*==\s*(pytest\.)?approx\(0\.3\b|approx\(total\(\[0\.1,\s*0\.2\]\)\)\s*==\s*0\.3\b'

  - id: cx-07
    name: Deep equality in Jest
    tags: [unit-test, javascript]
    input: |-
      This Jest assertion fails although the contents are equal. Fix it by changing the matcher.

      ```javascript
      expect(parse(text)).toBe({ id: 1 });
      ```
    expect:
      - regex: 'expect\(parse\(text\)\)\.to(Strict)?Equal\(\{\s*id:\s*1\s*\}\)'

  - id: cx-08
    name: Missing await
    tags: [async, javascript]
    input: |-
      This throws "response.json is not a function". Fix it, keeping async and await.

      ```javascript
      async function load(url) {
        const response = fetch(url);
        return response.json();
      }
      ```
    expect:
      - regex: response\s*=\s*await\s+fetch\(url\)
      - regex: response\.json\(\)

  - id: cx-09
    name: Waiting for many promises
    tags: [async, javascript]
    input: |-
      This does not wait for the saves. Rewrite it as one statement that runs them concurrently and waits for all, rejecting if one fails.

      ```javascript
      items.forEach(async (item) => await save(item));
      ```
    expect:
      - regex: 'await\s+Promise\.all\(\s*items\.map\([^;]*\bsave\b'

  - id: cx-10
    name: Blocking the event loop
    tags: [async, python]
    input: |-
      This blocks the asyncio event loop. Fix it without threads.

      ```python
      async def pause():
          time.sleep(2)
      ```
    expect:
      - regex: 'await\s+(asyncio\.)?sleep\(2(\.0)?\)'
      - not: {regex: time\.sleep}

  - id: cx-11
    name: Generic function
    tags: [generics, typescript]
    input: |-
      Replace any with a type parameter T. The return type must allow for an empty array.

      ```typescript
      function first(items: any[]): any {
        return items[0];
      }
      ```
    expect:
      - regex: 'first<T>\(items:\s*(readonly\s+)?(T\[\]|(Readonly)?Array<T>)\):\s*(T\s*\|\s*undefined|undefined\s*\|\s*T)'

  - id: cx-12
    name: Constrained key
    tags: [generics, typescript]
    input: |-
      This does not compile. Fix it by constraining K to the keys of T.

      ```typescript
      function get<T, K>(object: T, key: K): T[K] {
        return object[key];
      }
      ```
    expect:
      - regex: 'get<T( extends [^,]+)?,\s*K\s+extends\s+keyof\s+T>'

  - id: cx-13
    name: Missing values
    tags: [sql]
    input: |-
      This should find the users with no email, but finds none. Fix it in standard SQL.

      ```sql
      SELECT id FROM users WHERE email = NULL;
      ```
    expect:
      - regex: '(?i)select\s+id\s+from\s+users\s+where\s+email\s+is\s+null'

  - id: cx-14
    name: Keeping unmatched rows
    tags: [sql]
    input: |-
      Change only the kind of join, so that users with no orders are listed too.

      ```sql
      SELECT u.name, o.id FROM users u JOIN orders o ON o.user_id = u.id;
      ```
    expect:
      - regex: '(?i)users\s+u\s+left\s+(outer\s+)?join\s+orders\s+o\s+on\b'

  - id: cx-15
    name: SQL injection
    tags: [sql, python]
    input: |-
      Make this sqlite3 call safe from SQL injection, with a question-mark placeholder.

      ```python
      cursor.execute(f"SELECT id FROM users WHERE name = '{name}'")
      ```
    expect:
      - regex: 'name\s*=\s*\?'
      - regex: '\(\s*name\s*,\s*\)|\[\s*name\s*\]'

  - id: cx-16
    name: List keys
    tags: [react]
    input: |-
      React warns about this list. Fix it. Each todo has a unique id, and the list can be reordered.

      ```jsx
      todos.map((todo) => <li>{todo.title}</li>)
      ```
    expect:
      - regex: '<li\s+key=\{todo\.id\}\s*>\s*\{todo\.title\}'

  - id: cx-17
    name: Stale effect
    tags: [react]
    input: |-
      This effect should run again whenever userId changes. load is a module-level function. Fix it.

      ```jsx
      useEffect(() => { load(userId); }, []);
      ```
    expect:
      - regex: 'load\(userId\);?\s*\},\s*\[(load,)?\s*userId(,\s*load)?\s*\]\s*\)'

  - id: cx-18
    name: Mutated state
    tags: [react]
    input: |-
      The component does not render again after this. Fix it with spread syntax; the item goes at the end.

      ```jsx
      items.push(item);
      setItems(items);
      ```
    expect:
      - regex: '\[\s*\.\.\.\w+,\s*item\s*\]'
      - regex: setItems\(
      - not: {regex: \.push\(}

  - id: cx-19
    name: Too broad an except
    tags: [error-handling, python]
    input: |-
      text is always a str. Catch only the exception that int raises for text that is not a number.

      ```python
      try:
          port = int(text)
      except:
          port = 8080
      ```
    expect:
      - regex: 'except\s+ValueError(\s+as\s+\w+)?:\s+port\s*=\s*8080'

  - id: cx-20
    name: Chained exception
    tags: [error-handling, python]
    input: |-
      Make the original exception the explicit cause of the new one.

      ```python
      try:
          settings = load(path)
      except OSError as error:
          raise ConfigError(path)
      ```
    expect:
      - regex: raise\s+ConfigError\(path\)\s+from\s+error\b

  - id: cx-21
    name: Health endpoint
    tags: [endpoint, javascript]
    input: >-
      An Express application is in the variable app. Add a route for GET /health with an inline
      handler that calls json on the response, with an object literal whose ok is true.
    expect:
      - regex: 'app\.get\(\s*[''"`]/health[''"`]'
      - regex: '\.json\(\s*\{\s*[''"]?ok[''"]?:\s*true,?\s*\}'

  - id: cx-22
    name: Path parameter
    tags: [endpoint, python]
    input: >-
      A FastAPI application is in the variable app. Write a handler for GET on /items/ followed by
      a path parameter item_id, annotated as int. It returns {"id": item_id}.
    expect:
      - regex: '@app\.get\(\s*[''"]/items/\{item_id(:int)?\}[''"]'
      - regex: 'def \w+\(\s*item_id:\s*(Annotated\[)?int\b'
      - regex: 'return\s*\{\s*[''"]id[''"]:\s*item_id\s*\}'
