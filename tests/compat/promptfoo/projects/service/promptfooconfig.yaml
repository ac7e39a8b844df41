prompts: ["Ask: {{question}}"]
providers:
  - id: https
    label: post
    config:
      url: "{{ env.SERVICE_URL }}/answer"
      method: POST
      headers: {Content-Type: application/json}
      body: {query: "{{prompt}}", user: {name: "{{user}}"}, limit: 3}
      transformResponse: json.replies[0]['the text']
  - id: http
    label: get
    config:
      url: "{{ env.SERVICE_URL }}/answer"
      method: GET
      queryParams: {q: "{{prompt}}"}
      responseParser: json.replies[0]["the text"]
  - id: "exec: python answer.py --loud"
    label: command
tests:
  - description: awkward text
    vars: {question: "a \"b\" & c\\d\ne?", user: Ann}
    assert: [{type: icontains, value: "& c"}]
  - description: no user
    vars: {question: plain}
    assert: [{type: contains, value: "Ask: plain"}]
