// A client on the TypeScript SDK. Its arguments are the endpoint and a way to behave.
// It prints "ok" or "failed" for each step.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as modern from "@modelcontextprotocol/client";

const [url, way] = [new URL(process.argv[2]), process.argv[3]];
const info = { name: "client", version: "1" };
const step = (promise) => promise.then(() => console.log("ok"), (error) => { console.log("failed"); console.error(error.message); });
const call = (client, name, options) => step(client.callTool({ name, arguments: {} }, undefined, options));

async function connect(options) {
  const client = new Client(info);
  await client.connect(new StreamableHTTPClientTransport(url, options));
  return client;
}

const ways = {
  async healthy() {
    const client = await connect();
    await Promise.all([call(client, "slow"), call(client, "slow"), call(client, "work")]);
  },
  async expire() {
    const client = await connect();
    await call(client, "work");
    await fetch(url, { method: "DELETE", headers: { "Mcp-Session-Id": client.transport.sessionId } });
    for (let i = 0; i < 3; i++) await call(client, "work");
  },
  async invented() {
    await call(await connect({ sessionId: "made-up-session" }), "work");
  },
  // Two workers share a session, and each counts its ids from zero.
  async shared() {
    const { sessionId } = (await connect()).transport;
    const workers = [await connect({ sessionId }), await connect({ sessionId })];
    await Promise.all(workers.map((worker) => call(worker, "slow", { timeout: 1500 })));
  },
  async pinned() {
    const client = new modern.Client(info, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
    await step(client.connect(new modern.StreamableHTTPClientTransport(url)));
  },
  async negotiating() {
    const client = new modern.Client(info, { versionNegotiation: { mode: "auto" } });
    await client.connect(new modern.StreamableHTTPClientTransport(url));
    await step(client.listTools());
  },
  async impatient() {
    await call(await connect(), "work", { timeout: 1500 });
  },
};
await ways[way]();
await new Promise((done) => setTimeout(done, 100)); // for a cancellation to go out
process.exit(0);
