prompts: ["{{q}}"]
providers:
  - id: openai:chat:caller
    config:
      tools:
        - type: function
          function:
            name: forecast
            parameters: {type: object, properties: {city: {type: string}}, required: [city]}
  - id: openai:chat:structured
    config:
      response_format: {type: json_schema, json_schema: {name: reply, schema: {type: object}}}
tests:
  - description: a call
    vars: {q: the weather}
    providers: [openai:chat:caller]
    assert:
      - {type: is-valid-openai-tools-call}
      - {type: javascript, value: "JSON.parse(output[0].function.arguments).city === 'Oslo'"}
      - {type: contains, value: '"name":"forecast"'}
  - {description: bad arguments, vars: {q: the weather nowhere}, providers: [openai:chat:caller], assert: [{type: is-valid-openai-tools-call}]}
  - {description: no call, vars: {q: hello}, providers: [openai:chat:caller], assert: [{type: is-valid-openai-tools-call}]}
  - {description: structured output is an object, vars: {q: hello}, assert: [{type: javascript, value: output.echo === 'hello'}]}
