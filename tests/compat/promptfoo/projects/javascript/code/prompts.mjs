export const short = async ({ vars }) => `${vars.word.length} letters: {{ word }}`;
export const isSaid = (output, { vars }) => output.includes(vars.word);
