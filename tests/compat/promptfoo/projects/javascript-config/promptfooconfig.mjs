const ending = "?";

export default {
  prompts: ["Is it {{word}}"],
  providers: [async (prompt) => ({ output: prompt + ending })],
  defaultTest: { assert: [{ type: "javascript", value: (output) => output.endsWith(ending) }] },
  tests: [{ description: "inline", vars: { word: "late" } }, "file://tests.cjs"],
};
