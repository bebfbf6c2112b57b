// A server on the TypeScript SDK. The argument names how it is set up.
import { randomUUID } from "node:crypto";
import { getRequestListener } from "@hono/node-server";
import { createMcpExpressApp } from "@modelcontextprotocol/sdk/server/express.js";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import cors from "cors";

const setup = process.argv[2];

function newServer(Server = McpServer) {
  const server = new Server({ name: "test", version: "1" });
  server.registerTool("echo", {}, () => ({ content: [{ type: "text", text: "ok" }] }));
  return server;
}

async function connected(options, server = newServer()) {
  const transport = new StreamableHTTPServerTransport(options);
  await server.connect(transport);
  return transport;
}

const withSessions = { sessionIdGenerator: randomUUID };
const refuse = (res, status, message) => res.status(status).json({ jsonrpc: "2.0", id: null, error: { code: -32000, message } });

// perSession is the usual router, with a map of transports.
function perSession({ unknownStatus = 404, server } = {}) {
  const transports = new Map();
  return async (req, res) => {
    const id = req.headers["mcp-session-id"];
    let transport = transports.get(id);
    if (!id && req.body?.method === "initialize") {
      const onsessioninitialized = (id) => transports.set(id, transport);
      transport = await connected({ ...withSessions, onsessioninitialized, onsessionclosed: (id) => transports.delete(id) }, server);
    }
    return transport ? transport.handleRequest(req, res, req.body) : refuse(res, id ? unknownStatus : 400, "No valid session ID provided");
  };
}

async function shared(options) {
  const transport = await connected(options);
  return (req, res) => transport.handleRequest(req, res, req.body);
}

const routes = {
  "unknown-400": () => perSession({ unknownStatus: 400 }),
  "one-server": () => perSession({ server: newServer() }),
  "one-stateful-transport": () => shared(withSessions),
  "one-stateless-transport": () => shared({}),
  async "newest-transport"() {
    let transport = await connected(withSessions);
    return async (req, res) => {
      if (req.body?.method === "initialize") transport = await connected(withSessions);
      await transport.handleRequest(req, res, req.body);
    };
  },
  stateless: () => async (req, res) => {
    if (req.method !== "POST") return refuse(res, 405, "Method not allowed");
    await (await connected({})).handleRequest(req, res, req.body);
  },
  async v2() {
    const v2 = await import("@modelcontextprotocol/server");
    const handler = v2.createMcpHandler(() => newServer(v2.McpServer));
    return (req, res) => getRequestListener((request) => handler.fetch(request, { parsedBody: req.body }))(req, res);
  },
};

const corsOptions = {
  "cors-default": {},
  "cors-few-headers": { exposedHeaders: ["Mcp-Session-Id"], allowedHeaders: ["Content-Type"] },
  "cors-cured": { exposedHeaders: ["Mcp-Session-Id"], allowedHeaders: ["Content-Type", "Mcp-Session-Id", "Mcp-Protocol-Version"] },
};

const app = createMcpExpressApp(setup === "public-host" ? { allowedHosts: ["mcp.example.com"] } : {});
if (corsOptions[setup]) app.use(cors(corsOptions[setup]));
app.all("/mcp", await (routes[setup] ?? perSession)());
const listener = app.listen(0, "127.0.0.1", () => console.log(listener.address().port));
