prompts:
  - label: values
    raw: "{{ n }} {{ flag }} {{ nothing }} {{ price }} {{ numbers }} {{ user.name }} {{ user.nick }} {{ numbers.length }} {{ numbers[0] }}"
  - label: loops
    raw: |
      {% for key, value in user %}{{ loop.index }}. {{ key }}={{ value }}
      {% endfor %}{% for x in numbers %}{{ x * 2 }}{% if not loop.last %}, {% endif %}{% else %}none{% endfor %}
  - label: conditions
    raw: "{% if n == '4' %}four{% elseif n > 4 %}more{% else %}less{% endif %} {% if numbers %}list{% endif %} {{ nothing or 'other' }} {{ 'y' if flag === true else 'n' }}"
  - label: filters
    raw: "{{ user | dump }} {{ user.name | upper | replace('A', '4') }} {{ absent | default('none') }} {{ numbers | join('+') }} {{ price | round }} {{ text | title | truncate(12) }}"
  - label: oddities
    raw: "{{ user }} {{ absent.a.b }} {{ numbers[-1] }} {{ n / 2 }} {{ n + 1 }} {% raw %}{{ kept }}{% endraw %}{# gone #}\n"
  - label: json
    raw: '{"ask": "{{ text }}", "n": 1.0, "of": "all"}'
  - label: conversation
    raw: '[{"role": "system", "content": "Hi"}, {"role": "user", "content": "{{ text }}"}]'
providers: [echo]
defaultTest:
  assert: [{type: not-contains, value: None}, {type: regex, value: '\d'}]
tests:
  - description: full
    vars: {n: 4, flag: true, price: 2.50, numbers: [1, 2.0], user: {name: Ann, nick: é}, text: 'say "hello" to them all'}
  - description: sparse
    vars: {n: "7", flag: false, price: 1.0, numbers: [], user: {name: Bo}, text: "{{ unknown }} stays"}
