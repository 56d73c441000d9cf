// Lets a test call an app's functions: one JSON line in, one out.
import { createInterface } from "node:readline";

export async function serve(functions) {
  for await (const line of createInterface({ input: process.stdin })) {
    const [name, ...values] = JSON.parse(line);
    console.log(JSON.stringify(await functions[name](...values)));
  }
}
