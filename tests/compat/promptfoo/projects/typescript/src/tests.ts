const assert = [{ type: "javascript", value: "file://src/tone.ts:isBrief" }];

export const generate = () => ["Why", "How"].map((q: string) => ({ description: q, vars: { q }, assert }));
