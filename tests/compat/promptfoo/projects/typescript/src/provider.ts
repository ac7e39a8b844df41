export default class Bot {
  id = (): string => "bot";

  async callApi(prompt: string): Promise<{ output: string }> {
    return { output: JSON.parse(prompt).map((message: any) => message.content).join(" / ") };
  }
}
