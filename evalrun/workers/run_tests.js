// Runs an answer and then its tests, inside the sandbox. It is passed to Node with -e, and speaks
// as run_tests.py does. It is one block, so that the answer sees none of its names.
{
  const { readFileSync, writeSync } = require("node:fs");
  const { runInThisContext } = require("node:vm");
  const assert = require("node:assert");
  const job = JSON.parse(readFileSync(0, "utf8"));
  const load = require;
  const leave = process.reallyExit.bind(process);
  const on = process.prependListener.bind(process);
  const { defineProperties, getOwnPropertyDescriptors, freeze } = Object;
  const given = job.before.split("\n").length - 1;

  const finish = (ending, reason = "") => {
    const line = `${job.end}${ending} ${reason.slice(0, 1000)}${job.end}`;
    for (;;) {
      try {
        writeSync(1, line);
        leave(0);
      } catch (error) {
        if (error.code !== "EAGAIN") leave(1);
      }
    }
  };

  const fail = (error) => {
    let said = String(error).replace(/\s+/g, " ").trim().slice(0, 300);
    const stack = String(error?.stack);
    const [inTests, inAnswer] = [/<tests>:(\d+)/, /<answer>:(\d+)/].map((at) => at.exec(stack)?.[1]);
    const quote = (text, line) => (text.split("\n")[line - 1] ?? "").trim().slice(0, 200);
    if (inTests) said += `, at line ${inTests} of the tests: ${quote(job.tests, inTests)}`;
    if (inAnswer > given) {
      said += `, at line ${inAnswer - given} of the code: ${quote(job.code, inAnswer - given)}`;
    }
    finish(error?.code === "MODULE_NOT_FOUND" && !(inAnswer > given) ? "broken" : "failed", said);
  };

  // The answer and the tests share one scope, which modules cannot.
  const asScript = (text) =>
    text
      .replace(/^export\s+(default\s+)?(?=(async|function|class|const|let|var)\b)/gm, "")
      .replace(/^export\s+(default\s+\w+|\{[^}]*\});?[ \t]*$/gm, "")
      .replace(
        /^import\s+(?:(?:\*\s+as\s+)?(\w+))?[\s,]*(\{[^}]*\})?\s*from\s*(["'][^"']+["'])/gm,
        (_, whole, parts, from) =>
          "const " +
          [whole, parts?.replace(/\s+as\s+/g, ": ")]
            .filter(Boolean)
            .map((names) => `${names} = require(${from})`)
            .join(", "),
      );

  // Node's own console.assert only prints, so that tests written with it could never fail.
  console.assert = (holds, ...words) => assert(holds, words.join(" ") || "console.assert failed");
  [assert, assert.strict].forEach(freeze);
  const kept = [JSON, Math, Object, console].map((it) => [it, getOwnPropertyDescriptors(it)]);
  const ours = [assert, load, console, JSON, Math, setTimeout];

  let tests;
  try {
    const head = "(assert, require, console, JSON, Math, setTimeout) => async () => {";
    tests = runInThisContext(`${head}${asScript(job.tests)}\n}`, "<tests>")(...ours);
  } catch (error) {
    writeSync(1, job.start);
    finish("broken", `the tests are not JavaScript: ${error}`);
  }
  writeSync(1, job.start);
  (async () => {
    runInThisContext(asScript(job.before + job.code), "<answer>");
    for (const [it, descriptors] of kept) defineProperties(it, descriptors);
    on("uncaughtException", fail);
    on("unhandledRejection", fail);
    await tests();
    // Timers and node:test may still have assertions to make.
    on("beforeExit", () =>
      on("exit", () => (process.exitCode ? finish("failed") : finish("passed"))),
    );
  })().catch(fail);
}
