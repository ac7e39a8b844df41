// Lets evalrun call JavaScript that was written for promptfoo.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import path from "node:path";
import { fileURLToPath } from "node:url";

const ROOT = path.resolve(path.dirname(fileURLToPath(import.meta.url)), ".");
const evalrun = globalThis[Symbol.for("evalrun")];

// THE PROJECT'S OWN

/** A `javascript` assertion: `code`, or a `function`, that gets (output, context). */
export function assertion(answer, { vars, messages, options, ...reported }) {
  return assert(answer, contextOf(vars, messages, reported.metadata ?? {}, options), options);
}

/** One that reads `tokenUsage`, and so is an error where that is unknown. */
export function usage_assertion(answer, { vars, messages, options, usage, ...reported }) {
  const context = contextOf(vars, messages, reported.metadata ?? {}, options);
  const counted = { prompt: usage.input, completion: usage.output };
  context.providerResponse.tokenUsage ??= { ...counted, total: usage.input + usage.output };
  return assert(answer, context, options);
}

async function assert(answer, context, options) {
  const output = outputOf(answer, options.parse_json || context.metadata.output_is_json);
  context.providerResponse.output = output;
  const own = options.function && (await functionAt(options.function));
  try {
    const run = own ?? compiled(["output", "context"], bodyOf(options.code.trimEnd()));
    return verdictOf(await run(output, context), options.threshold, options.negate ?? false);
  } catch (error) {
    // promptfoo fails the assertion, negated or not.
    return { pass: false, score: 0, reason: String(error) };
  }
}

function contextOf({ promptfoo_test, ...vars }, messages, metadata, { test, config, provider }) {
  const isText = messages.length === 1 && messages[0].role === "user";
  return {
    vars,
    prompt: isText ? messages[0].content : JSON.stringify(messages, null, 2),
    test: { vars, ...test },
    metadata,
    providerResponse: { ...metadata.provider_response, metadata },
    ...(config && { config: withVariables(config) }),
    ...(provider && { provider: { ...provider, id: () => provider.id } }),
  };
}

/** One line is an expression, perhaps after some declarations. More lines are a function's body. */
function bodyOf(code) {
  if (code.includes("\n")) return code;
  const line = code.trim().replace(/;+$/, "");
  if (!/^(const|let|var)\s/.test(line)) return `return ${line}`;
  for (let end = line.lastIndexOf(";"); end > 0; end = line.lastIndexOf(";", end - 1)) {
    const [declarations, rest] = [line.slice(0, end + 1), line.slice(end + 1)];
    try {
      compiled([], declarations); // It fails if this semicolon is within a string or brackets.
      return `${declarations} return ${rest}`;
    } catch {}
  }
  return line;
}

function verdictOf(result, threshold, negated) {
  let pass, score, reason;
  if (typeof result === "boolean") {
    [pass, score] = [result, Number(result !== negated)];
  } else if (Number.isFinite(result)) {
    [pass, score] = [threshold === undefined ? result > 0 : result >= threshold, result];
  } else {
    ({ pass, score, reason } = result ?? {});
    if (typeof pass !== "boolean" || !Number.isFinite(score) || typeof reason !== "string") {
      const given = textOf(result)?.slice(0, 200);
      throw new Error(`it returned ${given}, not a boolean, a number or {pass, score, reason}`);
    }
  }
  reason ??= `it returned ${result}`;
  return { pass: pass !== negated, score: Math.min(Math.max(score, 0), 1), reason };
}

/** What an assertion sees: the output after each of `steps`. */
function transform({ steps, context: contextStep, parse_json, calls, as_json }) {
  async function run(answer, { vars, messages, metadata = {} }, toolCalls) {
    const { prompt } = contextOf(vars, messages, metadata, {});
    const context = { vars, prompt: { raw: prompt, label: prompt }, metadata };
    let output = toolCalls?.length
      ? CALLS[calls](answer, toolCalls)
      : outputOf(answer, parse_json || metadata.output_is_json);
    const outputs = [output];
    for (const step of steps) {
      output = await (await stepOf(step, "output"))(output, context);
      if (output == null) throw new Error(`the transform gave nothing: ${step}`);
      outputs.push(output);
    }
    if (!contextStep) return as_json ? JSON.stringify(output) : textOf(output);
    const found = await (await stepOf(contextStep.step, "output"))(outputs[contextStep.after], context);
    const passages = [found].flat();
    if (!passages.length || !passages.every((each) => each && typeof each === "string")) {
      throw new Error(`the contextTransform gave no text: ${contextStep.step}`);
    }
    return `Answer:\n${textOf(output)}\n\nContext:\n${passages.join("\n\n")}`;
  }
  return calls
    ? (answer, { tool_calls, ...known }) => run(answer, known, tool_calls)
    : (answer, { ...known }) => run(answer, known);
}

// How promptfoo shows a model's tool calls as its output.
const CALLS = {
  openai(content, calls) {
    const tool_calls = calls.map(({ id, name, arguments: given }) => {
      return { id, type: "function", function: { name, arguments: textOf(given ?? {}) } };
    });
    return content ? { role: "assistant", content, tool_calls } : tool_calls;
  },
  anthropic(content, calls) {
    const blocks = calls.map(({ id, name, arguments: input }) => ({ type: "tool_use", id, name, input }));
    return [content, ...blocks.map(textOf)].filter(Boolean).join("\n\n");
  },
};

/** A class with `callApi`, such an object, or that function itself. */
function provider(reference, options) {
  let made;
  async function make() {
    const found = await load(reference);
    if (typeof found?.callApi === "function") return found;
    if (typeof found !== "function") throw new Error(`${reference} exports no provider`);
    if (!found.prototype?.callApi && !/^class\b|\bthis\.callApi\b/.test(found)) return { callApi: found };
    const config = { ...withVariables(options.config), basePath: ROOT };
    return new found({ ...options, config });
  }
  return async (prompt, { vars: given }) => {
    const { promptfoo_test: test, ...vars } = given;
    const logger = { debug() {}, info: console.error, warn: console.error, error: console.error };
    const context = { vars, prompt: { raw: prompt, label: prompt }, test: { vars, ...test }, logger };
    return answerOf(await (await (made ??= make())).callApi(prompt, context, {}));
  };
}

/** An HTTP provider's `transformResponse`. */
function response(step) {
  return async (text, { status, headers }) => {
    const json = outputOf(text, true, null) || null;
    const values = [json, text, { response: { data: json, status, headers } }];
    const run = step.startsWith("file://")
      ? await functionAt(step.slice(7))
      : compiled(["json", "text", "context"], `return (${step.replace(/[\s;]+$/, "")}\n)`);
    let result = await run(...values);
    if (typeof result === "function") result = await result(...values);
    const isWhole = typeof result === "object" && result && ("output" in result || "error" in result);
    return answerOf(isWhole ? result : { output: result });
  };
}

function answerOf(reply) {
  const { output, error, metadata, ...rest } = reply ?? {};
  if (error || output == null) throw new Error(error ? textOf(error) : "the provider gave no output");
  const answer = { output: textOf(output), metadata: { ...metadata }, cost: rest.cost };
  if (typeof output !== "string") answer.metadata.output_is_json = true;
  if (Object.keys(rest).length) answer.metadata.provider_response = rest;
  const { prompt, completion = 0, total = 0 } = rest.tokenUsage ?? {};
  if (prompt || completion || total) answer.usage = { input: prompt ?? total - completion, output: completion };
  return answer;
}

/** A function that gets {vars, provider, config}, and gives a template of text or of messages. */
function prompt(reference, { config, provider }) {
  return async (vars) => {
    let built = await (await functionAt(reference))({ vars, provider, config: withVariables(config) });
    if (typeof built === "object" && built && "prompt" in built) {
      if (Object.keys(built.config ?? {}).length) {
        throw new Error("a prompt's own `config` cannot be sent; make it the suite's `params`");
      }
      built = built.prompt;
    }
    if (built == null) throw new Error(`${reference} gave no prompt`);
    const data = outputOf(textOf(built), true, null);
    if (typeof data !== "object" || !data) return render(textOf(built), vars);
    const filled = eachText(data, (text) => render(text, vars));
    const isChat = Array.isArray(filled) && filled.length && filled.every((each) => each?.role);
    return isChat ? filled.map(messageOf) : JSON.stringify(filled, null, 2);
  };
}

function messageOf({ content, ...message }) {
  if (message.role === "developer") message.role = "system";
  if (!Array.isArray(content)) return { ...message, content };
  const images = content.filter((part) => typeof part.text !== "string").map((part) => {
    const { media_type, data, url } = part.source ?? part.image_url ?? {};
    const image = url ?? (data ? `data:${media_type};base64,${data}` : part.image_url);
    if (!image) throw new Error(`a part of the type ${part.type} is neither text nor an image`);
    return image;
  });
  return { ...message, content: content.flatMap((part) => part.text ?? []).join("\n"), images };
}

const PLAIN_NAME = /\{\{\s*([A-Za-z_]\w*(?:\.\w+)*)\s*\}\}/g;

function render(text, vars) {
  const scope = { env: process.env, ...vars };
  if (!/\{\{[^]*\}\}|\{%[^]*%\}|\{#[^]*#\}/.test(text.replace(PLAIN_NAME, ""))) {
    const valueAt = (_, name) => name.split(".").reduce((found, key) => found?.[key], scope) ?? "";
    return text.replace(PLAIN_NAME, valueAt);
  }
  let nunjucks;
  try {
    nunjucks = requireFromRoot("nunjucks");
  } catch {
    throw new Error("the prompt holds Nunjucks tags, so run: npm install --save-dev nunjucks");
  }
  return new nunjucks.Environment(null, { autoescape: false }).renderString(text, scope);
}

function outputOf(answer, isJson, otherwise = answer) {
  try {
    return isJson ? JSON.parse(answer) : answer;
  } catch {
    return otherwise;
  }
}

function textOf(output) {
  return typeof output === "string" ? output : JSON.stringify(output);
}

function eachText(data, change) {
  if (typeof data === "string") return change(data);
  if (typeof data !== "object" || !data) return data;
  if (Array.isArray(data)) return data.map((item) => eachText(item, change));
  return Object.fromEntries(Object.entries(data).map(([key, item]) => [key, eachText(item, change)]));
}

/** A key that the config held is now ${NAME}, read from the environment. */
function withVariables(config) {
  const read = (_, name, otherwise) => {
    if ((process.env[name] ?? otherwise) === undefined) throw new Error(`${name} is not set`);
    return process.env[name] ?? otherwise;
  };
  return eachText(config, (text) => text.replace(/\$\{([A-Z][A-Z\d_]*)(?::-([^}]*))?\}/g, read));
}

const requireFromRoot = createRequire(path.join(ROOT, "promptfooconfig.yaml"));
// Inline code finds `require` where promptfoo puts it.
const processWithRequire = Object.create(process, { mainModule: { value: { require: requireFromRoot } } });
const functions = new Map();
const modules = new Map();

function compiled(parameters, body) {
  const key = `${parameters} ${body}`;
  if (!functions.has(key)) {
    if (functions.size > 10_000) functions.clear();
    const run = new Function("process", ...parameters, body);
    functions.set(key, (...values) => run(processWithRequire, ...values));
  }
  return functions.get(key);
}

function stepOf(step, input) {
  if (step.startsWith("file://")) return functionAt(step.slice(7));
  return compiled([input, "context"], step.includes("\n") ? step : `return ${step}`);
}

async function functionAt(reference) {
  const found = await load(reference);
  if (typeof found !== "function") throw new Error(`${reference} exports no such function`);
  return found;
}

/** `file.js`, `file.js:name`, or a path into what it exports, such as `file.js:default.tests.0`. */
async function load(reference) {
  const [, file, name = "default"] = /^(.+\.[cm]?[jt]s)(?::(.+))?$/.exec(reference);
  if (!modules.has(file)) modules.set(file, exportsOf(path.resolve(ROOT, file)));
  const space = await modules.get(file);
  const main = space.default?.default || space.default || space;
  const [first, ...rest] = name.split(".");
  let found = first === "default" ? main : main[first] ?? space[first];
  for (const key of rest) found = (typeof found === "function" && !(key in found) ? await found() : found)?.[key];
  return found;
}

async function exportsOf(file) {
  try {
    return await evalrun.exportsOf(file);
  } catch (error) {
    if (!file.endsWith(".js") || !/is not defined in ES module scope/.test(error?.message)) throw error;
    // promptfoo also takes CommonJS from a package whose type is "module".
    const module = { exports: {} };
    const run = new Function("module", "exports", "require", "__filename", "__dirname", readFileSync(file, "utf8"));
    run(module, module.exports, createRequire(file), file, path.dirname(file));
    return { default: module.exports };
  }
}

// ONLY WHILE IMPORTING

/** A config or a list of tests as data. Each function in it becomes a reference that `load` finds. */
export async function generated(file, name, config, root) {
  let found = await load(`${path.resolve(root, file)}:${name}`);
  if (typeof found === "function") found = await found(...(config === null ? [] : [config]));
  function plain(value, at) {
    if (typeof value === "function" || typeof value?.callApi === "function") {
      if (config !== null) throw new Error("a function in tests that are made from a `config`");
      return `file://${file}:${at}`;
    }
    if (value instanceof RegExp) return value.source;
    if (typeof value !== "object" || !value || value.toJSON) return value;
    if (Array.isArray(value)) return value.map((item, index) => plain(item, `${at}.${index}`));
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, plain(item, `${at}.${key}`)]));
  }
  return plain(found, name);
}

export async function transformedVars(step, vars, root) {
  const whole = step.startsWith("file://") ? `file://${path.resolve(root, step.slice(7))}` : step;
  return (await stepOf(whole, "vars"))(vars, { prompt: {}, uuid: crypto.randomUUID() });
}
