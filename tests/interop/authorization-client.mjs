// The client under test in the conformance suite's authorization scenarios. It does what a user does:
// logs in, makes a call through the gateway, and logs in again if the gateway says so.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const MAX_LOGINS = 3;
// The suite's authorization server expects this client id, and never fetches it.
const METADATA_URL = "https://conformance-test.local/client-metadata.json";

const server = process.argv.at(-1);
const context = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const home = mkdtempSync(join(tmpdir(), "ravelin-login-"));
const env = { ...process.env, RAVELIN_HOME: home, RAVELIN_CLIENT_SECRET: context.client_secret ?? "" };
const ravelin = (args, stdio) => spawn(process.env.RAVELIN, args, { env, stdio });

async function logIn() {
  const args = ["login", server, "--no-browser", "--client-metadata-url", METADATA_URL];
  if (context.client_id) args.push("--client-id", context.client_id);
  if (context.name?.includes("client-credentials")) args.push("--client-credentials");
  const login = ravelin(args, ["ignore", "inherit", "pipe"]);
  const exit = once(login, "exit");
  for await (const line of createInterface(login.stderr)) {
    console.error(line);
    // The mock consents at once, so following its redirect is all that a browser would do.
    if (line.startsWith("  http")) await fetch(line.trim());
  }
  return (await exit)[0] === 0;
}

/** Lists the tools and calls the first. Returns the first error, if any. */
async function useServer() {
  const gateway = ravelin(["stdio", "--policy", "minimal", "--upstream", server], ["pipe", "pipe", "inherit"]);
  const exit = once(gateway, "exit");
  const lines = createInterface(gateway.stdout)[Symbol.asyncIterator]();
  const send = (message) => gateway.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const ask = async (method, params) => {
    send({ id: method, method, params });
    for (;;) {
      const { id, result, error } = JSON.parse((await lines.next()).value);
      if (error) throw new Error(error.message);
      if (id === method) return result;
    }
  };
  try {
    const clientInfo = { name: "authorization-client", version: "1" };
    await ask("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
    send({ method: "notifications/initialized" });
    const { tools } = await ask("tools/list", {});
    await ask("tools/call", { name: tools[0].name, arguments: {} });
  } catch (error) {
    console.error(error.message);
    return error.message;
  } finally {
    gateway.stdin.end();
    await exit;
  }
}

let failure = "ravelin login";
for (let logins = 0; logins < MAX_LOGINS && failure?.includes("ravelin login"); logins++) {
  failure = (await logIn()) ? await useServer() : "the login failed";
}
rmSync(home, { recursive: true });
process.exit(failure ? 1 : 0);
