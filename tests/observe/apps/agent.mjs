// An agent that knows nothing of evalrun. As a command, it reads its question from stdin.
import { readFileSync } from "node:fs";

const base = process.env.OPENAI_BASE_URL;
const tools = [{ type: "function", function: { name: "lookup", parameters: { type: "object" } } }];

export async function answer(question) {
  const messages = [{ role: "user", content: question }];
  for (;;) {
    const body = JSON.stringify({ model: "m", messages, tools });
    const reply = await fetch(`${base}/chat/completions`, { method: "POST", body });
    const { message } = (await reply.json()).choices[0];
    if (!message.tool_calls) return message.content;
    const [{ id, function: called }] = message.tool_calls;
    const content = `${JSON.parse(called.arguments).order} shipped`;
    messages.push(message, { role: "tool", tool_call_id: id, content });
  }
}

if (process.argv[2] === "--stdin") console.log(await answer(readFileSync(0, "utf8")));
