prompts: ["{{q}}"]
providers:
  - id: http
    label: an expression
    config: &request
      url: "{{ env.SERVICE_URL }}/answer"
      method: POST
      body: {q: "{{prompt}}"}
      transformResponse: "json.missing?.text || JSON.parse(json.replies[0]['the text']).q"
  - {id: http, label: a path to an object, config: {<<: *request, transformResponse: "json.replies[0]"}}
  - {id: http, label: a path to JSON text, config: {<<: *request, transformResponse: "json.replies[0]['the text']"}}
  - {id: http, label: a file, config: {<<: *request, transformResponse: "file://read.mjs"}}
  - id: http
    label: a stream
    config:
      <<: *request
      url: "{{ env.SERVICE_URL }}/events"
      transformResponse: |
        (json, text) => text.split('\n').filter(Boolean).map((line) => JSON.parse(line.slice(6)).word).join('-')
tests:
  - {description: text, vars: {q: green tea}, assert: [{type: javascript, value: "typeof output === 'string'"}]}
  - {description: status, vars: {q: black tea}, assert: [{type: javascript, value: "context.metadata?.status === 200"}]}
  - {description: words, vars: {q: no tea}, assert: [{type: contains, value: no tea}]}
