module.exports = (output) => output.startsWith("Say");
module.exports.long = async (output, { config }) => {
  return { pass: output.length >= config.least, score: 0.5, reason: "its length" };
};
module.exports.broken = (output) => output.no.such;
