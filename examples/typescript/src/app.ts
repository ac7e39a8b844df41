interface Order {
  owner: string;
  arrives: string;
}

const ORDERS: Record<string, Order> = {
  A100: { owner: "ada", arrives: "2031-03-04" },
  B200: { owner: "bo", arrives: "2031-03-09" },
};

async function findOrder(id: string, customer: string): Promise<string> {
  const order = ORDERS[id];
  return order?.owner === customer ? order.arrives : "not found";
}

export async function answer(question: string, { vars }: { vars: { customer: string } }) {
  const id = question.match(/\b[A-Z]\d{3}\b/)?.[0];
  if (!id) return { output: "Which order do you mean?", tool_calls: [] };
  const result = await findOrder(id, vars.customer);
  return {
    output: result === "not found" ? `I cannot find ${id}.` : `${id} arrives on ${result}.`,
    tool_calls: [{ name: "find_order", arguments: { id }, result }],
  };
}
