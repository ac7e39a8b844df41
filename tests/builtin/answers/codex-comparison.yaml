# Model-labelled: answers that each case must pass, and plausible ones that it must fail.
cx-01:
  right: ["```python\nnames = [user.name for user in users if user.active]\n```"]
  wrong: ["names = [user.name for user in users]"]
cx-02:
  right: ["label = f\"{name} ({count})\""]
  wrong: ["label = \"{name} ({count})\"", "label = f\"{name}({count})\""]
cx-03:
  right: ["const city = user?.address?.city;"]
  wrong: ["const city = user?.address.city;"]
cx-04:
  right: ["```python\nwith open(path) as file:\n    text = file.read()\n```"]
  wrong: ["with open(path):\n    text = file.read()"]
cx-05:
  right:
    - "```python\nimport pytest\n\ndef test_divide_by_zero():\n    with pytest.raises(ZeroDivisionError):\n        divide(1, 0)\n```"
  wrong:
    - "def test_divide():\n    divide(1, 0)\n    with pytest.raises(ZeroDivisionError):\n        pass"
cx-06:
  right: ["assert total([0.1, 0.2]) == pytest.approx(0.3)"]
  wrong: ["assert total([0.1, 0.2]) == pytest.almost_equal(0.3)"]
cx-07:
  right: ["expect(parse(text)).toEqual({ id: 1 });", "expect(parse(text)).toStrictEqual({id: 1})"]
  wrong: ["expect(parse(text)).toContain({ id: 1 });"]
cx-08:
  right:
    - "async function load(url) {\n  const response = await fetch(url);\n  return response.json();\n}"
  wrong:
    - "async function load(url) {\n  const response = fetch(url);\n  return await response.json();\n}"
cx-09:
  right:
    - "await Promise.all(items.map((item) => save(item)));"
    - "await Promise.all(items.map(save));"
  wrong:
    - "await Promise.all(items.forEach((item) => save(item)));"
    - "await Promise.race(items.map(save));"
cx-10:
  right: ["import asyncio\n\nasync def pause():\n    await asyncio.sleep(2)"]
  wrong: ["async def pause():\n    await time.sleep(2)", "async def pause():\n    asyncio.sleep(2)"]
cx-11:
  right: ["function first<T>(items: T[]): T | undefined {\n  return items[0];\n}"]
  wrong: ["function first<T>(items: T[]): T {\n  return items[0];\n}"]
cx-12:
  right: ["function get<T, K extends keyof T>(object: T, key: K): T[K] {\n  return object[key];\n}"]
  wrong: ["function get<T, K extends T>(object: T, key: K): T[K] {\n  return object[key];\n}"]
cx-13:
  right: ["SELECT id\nFROM users\nWHERE email IS NULL;"]
  wrong:
    - "SELECT id FROM users WHERE email == NULL;"
    - "SELECT id FROM users WHERE email IS NOT NULL;"
cx-14:
  right: ["SELECT u.name, o.id FROM users u LEFT JOIN orders o ON o.user_id = u.id;"]
  wrong: ["SELECT u.name, o.id FROM users u RIGHT JOIN orders o ON o.user_id = u.id;"]
cx-15:
  right: ["cursor.execute(\"SELECT id FROM users WHERE name = ?\", (name,))"]
  wrong:
    - "cursor.execute(\"SELECT id FROM users WHERE name = ?\", (name))"
    - "cursor.execute(\"SELECT id FROM users WHERE name = '?'\", (name,))"
cx-16:
  right: ["todos.map((todo) => <li key={todo.id}>{todo.title}</li>)"]
  wrong: ["todos.map((todo, i) => <li key={i}>{todo.title}</li>)"]
cx-17:
  right: ["useEffect(() => {\n  load(userId);\n}, [userId]);"]
  wrong: ["useEffect(() => { load(userId); });"]
cx-18:
  right:
    - "setItems([...items, item]);"
    - "const next = [...items, item];\nsetItems(next);"
    - "setItems((previous) => [...previous, item]);"
  wrong: ["setItems([item, ...items]);", "setItems([items, item]);"]
cx-19:
  right: ["try:\n    port = int(text)\nexcept ValueError:\n    port = 8080"]
  wrong: ["try:\n    port = int(text)\nexcept TypeError:\n    port = 8080"]
cx-20:
  right:
    - "try:\n    settings = load(path)\nexcept OSError as error:\n    raise ConfigError(path) from error"
  wrong:
    - "try:\n    settings = load(path)\nexcept OSError as error:\n    raise ConfigError(path) from None"
cx-21:
  right: ["app.get('/health', (req, res) => res.status(200).json({ ok: true }));"]
  wrong: ["app.post('/health', (req, res) => res.json({ ok: true }));"]
cx-22:
  right:
    - "@app.get(\"/items/{item_id}\")\nasync def read_item(item_id: int):\n    return {\"id\": item_id}"
  wrong:
    - "@app.get(\"/items/<int:item_id>\")\ndef read_item(item_id: int):\n    return {\"id\": item_id}"
