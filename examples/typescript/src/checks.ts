interface Step {
  result?: string;
}

export function datesAreLookedUp(answer: string, { steps }: { steps: Step[] }) {
  const dates = answer.match(/\d{4}-\d\d-\d\d/g) ?? [];
  const invented = dates.filter((date) => !steps.some((step) => step.result?.includes(date)));
  return { pass: !invented.length, reason: invented.map((date) => `no tool gave ${date}`).join(", ") };
}
