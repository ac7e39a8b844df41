// CommonJS in a package of ES modules, which promptfoo takes.
module.exports = class {
  constructor(options) {
    this.options = options;
  }
  id() {
    return this.options.id;
  }
  async callApi(prompt, { vars }) {
    if (vars.word === "nothing") return { error: "no answer" };
    const output = vars.word === "data" ? { said: prompt } : prompt + this.options.config.ending;
    return { output, metadata: { by: "bot" }, tokenUsage: { prompt: 2, completion: 1 } };
  }
};
