import { openai } from "@ai-sdk/openai";
import { generateText, jsonSchema, stepCountIs, streamText, tool } from "ai";
import { serve } from "./calls.js";

const settings = { model: openai("gpt-4o-mini"), experimental_telemetry: { isEnabled: false } };
const user = (content) => ({ role: "user", content });

await serve({
  async generate(prompt) {
    return (await generateText({ ...settings, prompt })).text;
  },
  async stream(prompt) {
    let text = "";
    for await (const part of streamText({ ...settings, prompt }).fullStream) {
      if (part.type === "error") throw part.error;
      if (part.type === "text-delta") text += part.text;
    }
    return text;
  },
  async use_tool(prompt) {
    const look_up = tool({ inputSchema: jsonSchema({ type: "object" }), execute: async () => "It opens at nine." });
    return (await generateText({ ...settings, prompt, tools: { look_up }, stopWhen: stepCountIs(3) })).text;
  },
  // The SDK sends the first reply back as an `item_reference`, not as text.
  async converse(first, second) {
    const { response } = await generateText({ ...settings, messages: [user(first)] });
    return (await generateText({ ...settings, messages: [user(first), ...response.messages, user(second)] })).text;
  },
});
