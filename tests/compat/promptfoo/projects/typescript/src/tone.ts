export enum Tone {
  Brief = "brief",
  Kind = "kind",
}

export const isBrief = (output: string): boolean => output.includes(Tone.Brief);
