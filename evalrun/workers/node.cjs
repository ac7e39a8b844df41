// The process that runs the user's JavaScript functions. protocol.py says what passes to and fro.
// It uses Node's own modules alone, and nothing that Node 20 lacks.
"use strict";

const { AsyncLocalStorage } = require("node:async_hooks");
const childProcess = require("node:child_process");
const fs = require("node:fs");
const modules = require("node:module");
const net = require("node:net");
const path = require("node:path");
const { fileURLToPath, pathToFileURL } = require("node:url");
const util = require("node:util");

const LONGEST_REPLY = 256 << 20;
const MOST_FILES = 100_000;
const TYPESCRIPT = /\.[cm]?tsx?$/;
const FOREIGN = /[\\/]node_modules[\\/]|^\/(proc|sys|dev)\/|[\\/]tsx(-[^\\/]+)?[\\/]\d+-\w+$/;
const GET_TSX = "run: npm install --save-dev tsx";
// Where it can, a shell has moved the pipes, so that nothing which the app prints gets into them.
const [REQUESTS, REPLIES] = process.platform === "win32" ? [0, 1] : [3, 4];

const { appendFileSync, readFileSync, realpathSync, writeSync } = fs;
const { parse, stringify } = JSON;
const [exit, later] = [process.exit.bind(process), setImmediate];
const now = performance.now.bind(performance);
const under = new AsyncLocalStorage(); // The request that the running code belongs to.

function write(line) {
  const data = Buffer.from(line + "\n");
  for (let sent = 0; sent < data.length; ) {
    try {
      sent += writeSync(REPLIES, data, sent);
    } catch (error) {
      if (error.code !== "EAGAIN") exit(1); // evalrun has gone.
    }
  }
}

function say(message) {
  write(stringify(message));
}

// ---- Replies

function answer(request, reply) {
  if (request.answered) return;
  request.answered = true;
  let line;
  try {
    const isFlat = typeof reply.value !== "object";
    const replacer = isFlat && typeof reply.value !== "bigint" ? undefined : plain;
    if (typeof reply.value === "function") throw new TypeError("it holds a function");
    line = stringify({ id: request.id, ...reply }, replacer);
    if (line.length > LONGEST_REPLY) throw new RangeError(`it is over ${LONGEST_REPLY >> 20} MB`);
  } catch (error) {
    line = stringify({ id: request.id, unfit: String(error?.message).split("\n")[0] });
  }
  write(line);
  request.resolve?.();
}

/** JSON data for a value. What JSON would silently turn into `{}` is no answer. */
function plain(key, value) {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : `${value}`;
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  if (value instanceof Map) return Object.fromEntries(value);
  if (value instanceof Set) return [...value];
  if (this[key] instanceof Uint8Array) return Buffer.from(this[key]).toString("base64");
  if (ArrayBuffer.isView(value)) return Array.from(value);
  if (value instanceof Promise) throw new TypeError("it holds a Promise; an `await` is missing");
  if (value instanceof Error) return String(value);
  if (Symbol.asyncIterator in value || typeof value.arrayBuffer === "function") {
    throw new TypeError("it holds a stream or a response that has not been read");
  }
  return value;
}

/** What went wrong, and the last line that it passed in the user's own files. */
function raised(error) {
  if (!util.types.isNativeError(error) && !(error instanceof Error)) {
    return { raised: util.inspect(error, { breakLength: Infinity }), at: null };
  }
  const cause = error.cause?.message ? ` (${error.cause.message})` : "";
  const said = `${error.name}: ${error.message}${cause}`.replace(/\nRequire stack:[^]*/, "");
  const frames = /(?:^|\(|at (?:async )?)(file:\/\/\/|\/|[A-Z]:\\)([^\n]*?):(\d+)(?::\d+)?\)?$/gm;
  for (const [, start, rest, line] of String(error.stack).matchAll(frames)) {
    const file = start.startsWith("file") ? fileURLToPath(start + rest) : start + rest;
    if (file !== __filename && !FOREIGN.test(file)) return { raised: said, at: [file, +line] };
  }
  return { raised: said, at: null };
}

/** An error that nobody caught fails the call that it came from, and no other. */
function onStray(error) {
  const request = under.getStore();
  if (request && !request.answered) answer(request, raised(error));
  else console.error(error);
}

function exitOnlyTheCall(code) {
  const request = under.getStore();
  if (!request || request.answered) exit(code);
  const error = new Error(`process.exit(${code ?? ""}) was called`);
  answer(request, raised(error));
  throw error;
}

// ---- What the app reads, writes, starts and sets

const told = new Set();
let oldVersion = null; // What old_files.py says of today's files, which must not be reached.

function note(deed, given) {
  const isURL = given instanceof URL || String(given).startsWith("file:");
  if (!isURL && typeof given !== "string") return;
  const file = isURL ? fileURLToPath(given) : path.resolve(given);
  if (oldVersion && deed === "read") refuseIfTodays(file);
  if (FOREIGN.test(file) || told.has(deed + file) || told.size >= MOST_FILES) return;
  told.add(deed + file);
  say({ [deed]: file });
}

/** No exception will do, as the app might catch it and answer all the same. */
function refuseIfTodays(file) {
  let real;
  try {
    real = realpathSync.native(file);
  } catch {
    return;
  }
  if (oldVersion.changed.has(real)) {
    appendFileSync(oldVersion.refusals, `it uses today's ${real}\n`);
    exit(70);
  }
}

function before(owner, name, watch) {
  if (!owner[name]) return;
  owner[name] = new Proxy(owner[name], {
    apply(original, self, values) {
      try {
        watch(...values);
      } catch {} // Node itself will say what is wrong with these arguments.
      return Reflect.apply(original, self, values);
    },
  });
}

function watchFiles() {
  const { O_WRONLY, O_RDWR } = fs.constants;
  const writes = (flags) =>
    typeof flags === "string" ? /[wa+]/.test(flags) : Boolean(flags & (O_WRONLY | O_RDWR));
  const wrote = (file) => note("wrote", file);
  const watches = {
    readFile: (file) => note("read", file),
    open: (file, flags) => note(writes(flags) ? "wrote" : "read", file),
    rename: (_, file) => wrote(file),
    copyFile: (_, file) => wrote(file),
    ...{ writeFile: wrote, appendFile: wrote, unlink: wrote, rm: wrote },
  };
  for (const [name, watch] of Object.entries(watches)) {
    before(fs, name, watch);
    before(fs, name + "Sync", watch);
    before(fs.promises, name, watch);
  }
  // Node 20 has no such hooks, and reads its modules through the functions above.
  modules.registerHooks?.({
    resolve(specifier, context, next) {
      const found = next(specifier, context);
      if (found.url.startsWith("file:")) note("read", found.url);
      return found;
    },
  });
}

function watchChildren() {
  const spawned = (...words) => {
    if (FOREIGN.test(words[0]) && /esbuild(\.exe)?$/.test(words[0])) return; // It serves tsx.
    if (oldVersion) words.flat().forEach((word) => typeof word === "string" && refuseIfTodays(word));
    say({ spawned: true });
  };
  before(childProcess.ChildProcess.prototype, "spawn", ({ file, args }) => spawned(file, args));
  for (const name of ["spawnSync", "execSync", "execFileSync"]) before(childProcess, name, spawned);
}

/** A key that the app loads from its own .env must be known before it can be masked. */
function watchVariables() {
  const { env, loadEnvFile } = process;
  const tell = (name) => {
    say({ set: [name, env[name]] });
    process.stderr.write(Buffer.from([0xff]));
  };
  process.env = new Proxy(env, {
    set(_, name, value) {
      const was = env[name];
      env[name] = value;
      if (env[name] !== was) tell(name);
      return true;
    },
  });
  if (!loadEnvFile) return;
  process.loadEnvFile = (file) => {
    const had = { ...env };
    note("read", file ?? ".env");
    loadEnvFile(file);
    Object.keys(env).forEach((name) => env[name] !== had[name] && tell(name));
  };
}

// ---- Importing

let usesTsx = false;
let readying = Promise.resolve();

/** The project's own tsx, else one on the PATH. It also reads tsconfig.json and its `paths`. */
function tsxFor(file) {
  const programs = (process.env.PATH ?? "").split(path.delimiter).map((f) => path.join(f, "tsx"));
  for (const near of [file, ...programs]) {
    try {
      const from = modules.createRequire(realpathSync(near));
      from.resolve("tsx/package.json");
      return from;
    } catch {}
  }
  return null;
}

function allowTypeScript(file) {
  return (readying = readying.catch(() => {}).then(() => findTypeScriptReader(file)));
}

async function findTypeScriptReader(file) {
  const from = !usesTsx && tsxFor(file);
  if (from) {
    let folder = path.dirname(file);
    const config = () => path.join(folder, "tsconfig.json");
    while (!fs.existsSync(config()) && folder !== path.dirname(folder)) folder = path.dirname(folder);
    if (fs.existsSync(config())) process.env.TSX_TSCONFIG_PATH ??= config();
    process.setSourceMapsEnabled(true);
    from("tsx/cjs/api").register();
    // Its CommonJS build cannot find its own hooks.
    const api = await import(pathToFileURL(from.resolve("tsx/esm/api").replace(/cjs$/, "mjs")).href);
    api.register({ onImport: (url) => note("read", url) });
    usesTsx = true;
  } else if (!usesTsx && !process.features.typescript) {
    const problem = `Node ${process.versions.node} cannot read TypeScript by itself`;
    throw new Error(`${problem}; use Node 22.18 or later, or ${GET_TSX}`);
  }
}

/** A file's exports, whichever kind of module it is. */
async function exportsOf(file) {
  if (TYPESCRIPT.test(file)) await allowTypeScript(file);
  note("read", file);
  let space;
  try {
    space = await import(pathToFileURL(file).href);
  } catch (error) {
    if (error?.code === "ERR_UNKNOWN_FILE_EXTENSION") {
      error.message += `; for TypeScript, name a .ts file as the function's and ${GET_TSX}`;
    } else if (TYPESCRIPT.test(file) && !usesTsx && /^ERR_/.test(error?.code)) {
      error.message += `; tsx reads more of TypeScript than Node does, so ${GET_TSX}`;
    }
    throw error;
  }
  // Node finds only some of a CommonJS file's names, but its default export holds them all.
  const whole = space.default;
  if (whole == null || require.cache[realpathSync(file)]?.exports !== whole) return space;
  return whole.__esModule ? whole : { default: whole, ...whole };
}

const SIGNATURE = /^(?:async\s*)?(?:([\w$]+)\s*=>|(?:function\s*)?\*?\s*[\w$]*\s*\(([^()'"`/]*)\))/;
const PARAMETERS = /^([\w$]*)(?:,(\{[^{}.]*\})(?:=\{\})?)?,?$/;

/** The names that a function takes apart in its second parameter, or null if it may read any. */
function signatureOf(callable) {
  const source = Function.prototype.toString.call(callable);
  const found = /\barguments\b|\[native code\]/.test(source) ? null : SIGNATURE.exec(source);
  const written = found && (found[1] ?? found[2]).replace(/\s+/g, "");
  const [, first = "", pattern = "{}"] = (found && PARAMETERS.exec(written)) || [];
  const parts = pattern.slice(1, -1).split(",").filter(Boolean);
  const isPlain = found && PARAMETERS.test(written) && parts.every((part) => /^[\w$]/.test(part));
  const nameOf = (part) => part.split(/[:=]/)[0];
  const takesMessages = /^messages\b/.test(written ?? "");
  return {
    takesMessages,
    names: isPlain ? [...parts.map(nameOf), ...(takesMessages ? [first] : [])] : null,
    required: isPlain ? parts.filter((part) => !part.includes("=")).map(nameOf) : [],
    takesApart: written?.startsWith("{"),
  };
}

function mismatchOf({ required, takesApart }, offered) {
  if (!offered?.length) return "";
  const unknown = required.find((name) => !offered.includes(name));
  if (unknown) return `nothing is named '${unknown}'`;
  return takesApart ? "its first argument is text, and the named ones are in its second" : "";
}

const functions = new Map();

async function load({ file, name, offered }) {
  if (+process.versions.node.split(".")[0] < 20) {
    throw new Error(`Node 20 or later is needed, and this is ${process.versions.node}`);
  }
  let owner;
  let found = file === process.argv[1] ? { evaluate, compile } : await exportsOf(file);
  const parts = name.split(".");
  // As in `module.exports = new Agent()`, or `export default { answer }`.
  const member = found.default?.[parts[0]];
  if (member && (found[parts[0]] ?? member) === member) found = found.default;
  for (const [depth, part] of parts.entries()) {
    [owner, found] = [found, found[part]];
    if (found == null || (depth === parts.length - 1 && typeof found !== "function")) {
      return { missing: part, known: Object.keys(owner) };
    }
  }
  const signature = signatureOf(found);
  functions.set(`${file}:${name}`, { callable: found, owner, ...signature });
  return { names: signature.names, mismatch: mismatchOf(signature, offered) };
}

// ---- Calling

/** Reading what the target did not report is an error, so that it is never taken for empty. */
function guard(request) {
  for (const name of request.unknown) {
    const get = () => {
      answer(request, { unknown: name }); // At once, as the function might catch the error.
      throw new Error(`${name} is unknown`);
    };
    Object.defineProperty(request.offered, name, { get, enumerable: false });
  }
}

function call(request) {
  const { callable, owner, takesMessages } = functions.get(`${request.file}:${request.name}`);
  const { offered } = request;
  guard(request);
  const values = takesMessages && offered.messages && !request.exact ? [offered.messages] : request.values;
  const began = now();
  const done = (value) => answer(request, { value: value ?? null, seconds: (now() - began) / 1000 });
  const failed = (error) => answer(request, raised(error));
  try {
    const value = callable.call(owner, ...values, offered);
    if (typeof value?.then === "function") value.then(done, failed);
    else done(value);
  } catch (error) {
    failed(error);
  }
}

const compiled = new Map();
const AsyncFunction = (async () => {}).constructor;

/** An expression, or else a function's body. */
function compiledFrom(code) {
  if (!compiled.has(code)) {
    const make = (body) => new AsyncFunction("output", "$named", "require", `with ($named) {${body}\n}`);
    if (compiled.size > 10_000) compiled.clear();
    try {
      compiled.set(code, make(`return (${code.replace(/[\s;]+$/, "")}\n)`));
    } catch (error) {
      if (!/\breturn\b/.test(code)) throw error;
      compiled.set(code, make(code));
    }
  }
  return compiled.get(code);
}

function compile(code) {
  compiledFrom(code);
}

let requireFromHere;

function evaluate(output, code, named) {
  requireFromHere ??= modules.createRequire(path.resolve("evalfile"));
  return compiledFrom(code)(output, named, requireFromHere);
}

// ---- Serving

const worker = { request: () => under.getStore(), exportsOf, allowTypeScript };
let loading = Promise.resolve();

const handlers = {
  start({ cwd, env, setup }) {
    process.chdir(cwd);
    for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
    Object.assign(process.env, env);
    if (env.EVALRUN_OLD_VERSION) {
      const { changed, refusals } = parse(readFileSync(env.EVALRUN_OLD_VERSION, "utf8"));
      oldVersion = { changed: new Set(changed), refusals };
    }
    for (const script of setup) require(script)(worker);
    watchFiles();
    watchChildren();
    watchVariables();
    modules.syncBuiltinESMExports();
  },
  load(request) {
    const begin = () => load(request).catch(raised).then((reply) => answer(request, reply));
    // Not `begin` itself: a stray error may answer for an import that then never ends.
    loading = loading.then(
      () => new Promise((resolve) => under.run(Object.assign(request, { resolve }), begin)),
    );
  },
  call: (request) => under.run(request, call, request),
  cancel() {}, // A promise cannot be cancelled; the pool retires a process that has such a call.
  ping() {
    const { user, system } = process.cpuUsage();
    say({ pong: (user + system) / 1e6 });
  },
};

function serve() {
  if (REPLIES === 1) Object.defineProperty(process, "stdout", { value: process.stderr });
  // For code that imports the user's files on its own, as an adapter does.
  globalThis[Symbol.for("evalrun")] = worker;
  process.exit = exitOnlyTheCall;
  process.on("uncaughtException", onStray).on("unhandledRejection", onStray);
  let unread = "";
  new net.Socket({ fd: REQUESTS, readable: true, writable: false })
    .setEncoding("utf8")
    .on("data", (chunk) => {
      unread += chunk;
      if (!chunk.includes("\n")) return;
      const lines = unread.split("\n");
      unread = lines.pop();
      // Each in a turn of its own, so that a finished call is answered before the next can block.
      for (const request of lines.map((line) => parse(line))) later(handlers[request.op], request);
    })
    .on("end", () => later(() => exit(0)));
}

serve();
