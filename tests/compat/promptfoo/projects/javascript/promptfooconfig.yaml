prompts:
  - "Say {{word}}"
  - file://code/prompts.mjs:short
providers:
  - echo
  - {id: file://code/provider.js, label: bot, config: {ending: "!"}}
tests:
  - description: expressions
    vars: {word: tea}
    assert:
      - {type: javascript, value: "output.includes('{{word}}');"}
      - {type: javascript, value: "const cut = 'a;b'.split(';'); output.length > cut.length"}
      - {type: not-javascript, value: "output.includes(context.vars.word + 's')"}
      - {type: javascript, value: "context.prompt.includes('tea') && context.test.description === 'expressions'"}
  - description: a body
    vars: {word: tea}
    assert:
      - type: javascript
        value: |
          const os = process.mainModule.require('node:os');
          return Promise.resolve(typeof os.EOL === 'string' && output.endsWith(`${'!'}`));
  - {description: a body with no return, vars: {word: a}, assert: [{type: javascript, value: "1\ntrue"}]}
  - {description: a score, vars: {word: a}, assert: [{type: javascript, value: 1 / output.length}]}
  - {description: zero, vars: {word: a}, assert: [{type: javascript, value: "0"}]}
  - {description: not a number, vars: {word: a}, assert: [{type: javascript, value: NaN}]}
  - {description: below, vars: {word: a}, assert: [{type: javascript, value: "0.4", threshold: 0.5}]}
  - {description: at, vars: {word: a}, assert: [{type: javascript, value: "0.5", threshold: 0.5}]}
  - {description: not below, vars: {word: a}, assert: [{type: not-javascript, value: "0.4", threshold: 0.5}]}
  - {description: text, vars: {word: a}, assert: [{type: javascript, value: "'true'"}]}
  - {description: a match, vars: {word: a}, assert: [{type: javascript, value: output.match(/a/)}]}
  - {description: throws, vars: {word: a}, assert: [{type: not-javascript, value: JSON.parse(output)}]}
  - {description: no parse, vars: {word: a}, assert: [{type: javascript, value: "output.includes("}]}
  - {description: no reason, vars: {word: a}, assert: [{type: javascript, value: "({pass: true, score: 1})"}]}
  - description: an object is not held to the threshold
    vars: {word: a}
    assert: [{type: javascript, value: "({pass: true, score: 0.2, reason: 'r'})", threshold: 0.5}]
  - description: a negated object
    vars: {word: a}
    assert: [{type: not-javascript, value: "({pass: false, score: 0.2, reason: 'r'})"}]
  - description: files
    vars: {word: coffee}
    threshold: 0.6
    assert:
      - {type: javascript, value: "file://code/checks.cjs:long", config: {least: 11}, weight: 2}
      - {type: javascript, value: "file://code/checks.cjs"}
      - {type: javascript, value: "file://code/prompts.mjs:isSaid"}
  - {description: a file that throws, vars: {word: a}, assert: [{type: javascript, value: "file://code/checks.cjs:broken"}]}
  - description: what the provider gave
    vars: {word: data}
    assert:
      - {type: javascript, value: "output.said?.endsWith('data') === true"}
      - {type: javascript, value: "context.providerResponse.metadata?.by === 'bot'"}
      - {type: javascript, value: "context.provider.id() !== 'echo'"}
  - {description: the provider gives up, vars: {word: nothing}, assert: [{type: contains, value: nothing}]}
