targets:
  local:
    provider: openai
    base_url: ${LOCAL_URL:-http://127.0.0.1:8080/v1}
    model: ${LOCAL_MODEL:-local}
    params: {temperature: 0, max_tokens: 60}

baseline: evalrun.baseline.json

suites:
  policy:
    system: {file: policy.txt}
    cases:
      - id: return-window
        input: How many days do I have to return shoes?
        expect: [{regex: '\b(30|thirty)\b'}]
      - id: shipping-cost
        input: How much does shipping cost?
        expect: [{contains: "4.90"}]
      - id: warehouse
        input: Which city do orders ship from?
        expect: [{contains: Porto}]

  tools:
    system: Always answer with a <tool_call>.   # Very small models need the hint.
    tools:
      - name: get_weather
        description: Get the current weather in a city.
        parameters:
          type: object
          properties: {city: {type: string}}
          required: [city]
        # With no `result` or `function`, the conversation ends at the call.
    cases:
      - id: weather
        input: What is the weather in Paris?
        expect: [{tool_called: get_weather, args: {city: Paris}}]
