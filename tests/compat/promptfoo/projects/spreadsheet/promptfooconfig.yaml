prompts: ["{{reply}}"]
providers: [echo]
tests: file://tests.csv
