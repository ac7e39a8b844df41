prompts: [file://src/chat.ts]
providers: [openai:chat:first, file://src/provider.ts]
tests: file://src/tests.ts:generate
