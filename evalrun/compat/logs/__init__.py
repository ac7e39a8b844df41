"""Cases from the logs of an app: chats in OpenAI's or Anthropic's form, and OTLP traces."""
