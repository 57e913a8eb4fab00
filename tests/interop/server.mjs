// A server on the TypeScript SDK: server.mjs LOG [PORT]. It logs each call that reaches it.
import { openSync, writeSync } from "node:fs";
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { McpServer, createMcpHandler } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const [logPath, port] = process.argv.slice(2);
const log = openSync(logPath, "a");
const inputSchema = z.object({ message: z.string() });

function build() {
  const server = new McpServer({ name: "typescript-sdk", version: "1" });
  server.registerTool("echo", { description: "Says the message back.", inputSchema }, ({ message }) => {
    writeSync(log, `${message}\n`);
    return { content: [{ type: "text", text: message }] };
  });
  return server;
}

if (port) {
  createServer(toNodeHandler(createMcpHandler(build))).listen(Number(port), "127.0.0.1");
} else {
  serveStdio(build);
}
