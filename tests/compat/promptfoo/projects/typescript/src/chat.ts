import { Tone } from "./tone";

export default function ({ vars, provider }: { vars: { q: string }; provider: { id: string } }) {
  return [
    { role: "system", content: `Be ${provider.id.includes("first") ? Tone.Brief : Tone.Kind}.` },
    { role: "user", content: `${vars.q} "{{q}}"` },
  ];
}
