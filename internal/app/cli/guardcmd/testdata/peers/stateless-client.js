// As client.js, with a client of the TypeScript SDK that speaks only revision 2026-07-28.
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [steps, command, ...args] = process.argv.slice(2);
const client = new Client(
  { name: "stateless", version: "1" },
  { capabilities: { elicitation: {} }, versionNegotiation: { mode: { pin: "2026-07-28" } } },
);
const seen = { answers: [], asked: [] };
client.setRequestHandler("elicitation/create", ({ params }) => {
  seen.asked.push(params);
  return { action: "decline" };
});

await client.connect(new StdioClientTransport({ command, args, env: process.env, stderr: "ignore" }));
const methods = { "tools/list": "listTools", "tools/call": "callTool", "prompts/list": "listPrompts", "prompts/get": "getPrompt" };
for (const { method, params } of JSON.parse(steps)) {
  seen.answers.push(await client[methods[method]](params).catch((error) => ({ failed: error.message })));
}
await client.close();
console.log(JSON.stringify(seen));
