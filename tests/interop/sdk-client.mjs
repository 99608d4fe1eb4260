// An official TypeScript client. It follows the plan on stdin and prints what it saw: see `Scratch.session`.
import { json } from "node:stream/consumers";

const kind = process.argv[2];
const plan = await json(process.stdin);
const info = { name: "interop", version: "1" };
const capabilities = { sampling: {}, ...(plan.forms && { elicitation: { form: {} } }) };
const seen = { tools: [], results: [], progress: [], questions: [] };

const noting = (answer) => (request) => {
  const { _meta, ...question } = request.params;
  seen.questions.push(question);
  return answer;
};
const sample = noting({ role: "assistant", model: "none", content: { type: "text", text: "Sampled" } });
const elicit = noting({ action: "accept", content: { name: "Ada", username: "ada", email: "none" } });

async function firstVersion() {
  const from = (path) => import(`@modelcontextprotocol/sdk/${path}.js`);
  const [{ Client }, types] = [await from("client/index"), await from("types")];
  const client = new Client(info, { capabilities });
  client.setRequestHandler(types.CreateMessageRequestSchema, sample);
  if (plan.forms) client.setRequestHandler(types.ElicitRequestSchema, elicit);
  const call = (params, options) => client.callTool(params, undefined, options);
  return { client, call, ...(await from("client/stdio")), ...(await from("client/streamableHttp")) };
}

async function secondVersion() {
  const sdk = await import("@modelcontextprotocol/client");
  const mode = kind === "modern" ? { pin: "2026-07-28" } : "legacy";
  const client = new sdk.Client(info, { capabilities, versionNegotiation: { mode } });
  client.setRequestHandler("sampling/createMessage", sample);
  if (plan.forms) client.setRequestHandler("elicitation/create", elicit);
  const call = (params, options) => client.callTool(params, options);
  return { client, call, ...sdk, ...(await import("@modelcontextprotocol/client/stdio")) };
}

const { client, call, StdioClientTransport, StreamableHTTPClientTransport } = await (kind === "sdk-1"
  ? firstVersion()
  : secondVersion());
const headers = { Authorization: `Bearer ${plan.token}` };
await client.connect(
  Array.isArray(plan.server)
    ? new StdioClientTransport({ command: plan.server[0], args: plan.server.slice(1), env: plan.env })
    : new StreamableHTTPClientTransport(new URL(plan.server), { requestInit: { headers } }),
);
seen.tools = (await client.listTools()).tools;
for (const { cancel, ...params } of plan.calls) {
  const abort = new AbortController();
  const onprogress = (tick) => (cancel ? abort.abort() : seen.progress.push(tick.progress));
  const failed = (error) => (abort.signal.aborted ? "cancelled" : { error: error.data ?? error.message });
  seen.results.push(await call(params, { onprogress, signal: abort.signal }).catch(failed));
}
await client.close();
console.log(JSON.stringify(seen));
