exports.quoted = (output) => JSON.stringify(JSON.parse(output).name);
