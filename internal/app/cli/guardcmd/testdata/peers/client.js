// Runs the steps in argv[2] with the TypeScript SDK's client against the command
// that follows, and prints all that the client saw as one JSON object.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CreateMessageRequestSchema, ElicitRequestSchema, ProgressNotificationSchema } from "@modelcontextprotocol/sdk/types.js";

const [steps, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "typescript", version: "1" }, { capabilities: { sampling: {}, elicitation: {} } });
const seen = { answers: [], asked: [], progress: [] };
client.setRequestHandler(CreateMessageRequestSchema, ({ params }) => {
  seen.asked.push(params);
  return { model: "none", role: "assistant", content: { type: "text", text: "sampled" } };
});
client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
  seen.asked.push(params);
  return { action: "decline" };
});
client.setNotificationHandler(ProgressNotificationSchema, ({ params }) => seen.progress.push(params));

await client.connect(new StdioClientTransport({ command, args, env: process.env, stderr: "ignore" }));
seen.greeting = [client.getServerVersion(), client.getServerCapabilities(), client.getInstructions()];
const methods = {
  "tools/list": "listTools",
  "tools/call": "callTool",
  "prompts/list": "listPrompts",
  "prompts/get": "getPrompt",
  "resources/list": "listResources",
  "resources/templates/list": "listResourceTemplates",
  "resources/read": "readResource",
  "completion/complete": "complete",
};
for (const { method, params } of JSON.parse(steps)) {
  seen.answers.push(await client[methods[method]](params).catch((error) => ({ failed: error.message })));
}
await client.close();
console.log(JSON.stringify(seen));
