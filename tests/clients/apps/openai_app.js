import OpenAI from "openai";
import { serve } from "./calls.js";

const client = new OpenAI();
const model = "gpt-4o-mini";
const asking = (content) => ({ model, messages: [{ role: "user", content }] });

// The stream helpers rebuild the reply from its events, and throw if one is missing or out of order.
await serve({
  async chat(text) {
    return (await client.chat.completions.create(asking(text))).choices[0].message.content;
  },
  async chat_streamed(text) {
    return client.chat.completions.stream(asking(text)).finalContent();
  },
  async respond(input) {
    return (await client.responses.create({ model, input })).output_text;
  },
  async respond_streamed(input) {
    let text = "";
    const stream = client.responses.stream({ model, input });
    stream.on("response.output_text.delta", (event) => (text += event.delta));
    await stream.finalResponse();
    return text;
  },
  async converse(first, second) {
    const { id } = await client.responses.create({ model, input: first });
    return (await client.responses.create({ model, input: second, previous_response_id: id })).output_text;
  },
});
