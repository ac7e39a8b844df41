export default (json, text, { response }) => {
  if (text.includes("no tea")) return { error: "none is left" };
  return { output: `${json.replies.length} reply`, metadata: { status: response.status } };
};
