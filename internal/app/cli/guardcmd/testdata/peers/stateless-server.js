// A server of the TypeScript SDK that refuses every revision before 2026-07-28.
import { McpServer, acceptedContent, fromJsonSchema, inputRequired } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const says = (text) => ({ content: [{ type: "text", text }] });
const inputSchema = fromJsonSchema({ type: "object", properties: {} });

serveStdio(
  () => {
    const server = new McpServer({ name: "stateless", version: "1" });
    server.registerTool("primes", { description: "Lists primes.", inputSchema, outputSchema: fromJsonSchema({ type: "array" }) }, () => ({
      content: [],
      structuredContent: [2, 3, 5],
    }));
    server.registerTool("greet", { description: "Greets the user.", inputSchema }, (_, { mcpReq }) => {
      if (mcpReq.inputResponses) {
        return says(`Hello, ${acceptedContent(mcpReq.inputResponses, "who")?.name ?? "stranger"}.`);
      }
      const requestedSchema = { type: "object", properties: { name: { type: "string" } } };
      return inputRequired({ inputRequests: { who: inputRequired.elicit({ message: "Who are you?", requestedSchema }) } });
    });
    server.registerPrompt("letter", { description: "Starts a letter." }, () => ({
      messages: [{ role: "user", content: { type: "text", text: "Dear reader" } }],
    }));
    return server;
  },
  { legacy: "reject" },
);
