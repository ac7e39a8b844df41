module.exports = async () =>
  ["cold", "far away"].map((word) => ({
    description: word,
    vars: { word },
    assert: [{ type: "javascript", value: (output) => output.length < 8 + 5 }],
  }));
