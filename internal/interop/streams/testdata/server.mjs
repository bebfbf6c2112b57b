// A server on the TypeScript SDK. Its argument says how it is put together.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const mode = process.argv[2];
// Since 1.26 the SDK refuses to use a transport without sessions twice.
const sdk = mode.startsWith("old-") ? "sdk-1.25" : "@modelcontextprotocol/sdk";
const { McpServer } = await import(`${sdk}/server/mcp.js`);
const { StreamableHTTPServerTransport } = await import(`${sdk}/server/streamableHttp.js`);

async function connect(options) {
  const server = new McpServer({ name: "test", version: "1" });
  server.registerTool("slow", {}, async ({ _meta, sendNotification }) => {
    for (let progress = 1; progress <= 8; progress++) {
      const params = { progressToken: _meta?.progressToken, progress };
      await sendNotification({ method: "notifications/progress", params }).catch(() => {});
      await sleep(200);
    }
    return { content: [] };
  });
  const transport = new StreamableHTTPServerTransport(options);
  await server.connect(transport);
  return transport;
}

const shared = await connect({});
const sessions = new Map();

async function transportFor(request) {
  const id = request.headers["mcp-session-id"];
  if (mode === "old-shared") return shared;
  if (mode === "old-per-request") return connect({});
  if (id) return sessions.get(id);
  const transport = await connect({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: (id) => sessions.delete(id),
    keepAliveMs: mode === "heartbeats" ? 200 : undefined,
  });
  return transport;
}

const listener = createServer(async (request, response) => {
  if (mode.startsWith("old-") && request.method !== "POST") return response.writeHead(405).end();
  const transport = await transportFor(request);
  if (!transport) return response.writeHead(404).end("Session not found");
  if (mode === "closes-with-get" && request.method === "GET") response.on("close", () => transport.close());
  await transport.handleRequest(request, response);
}).listen(0, "127.0.0.1", () => console.log(listener.address().port));
