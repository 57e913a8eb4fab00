// What mcpramp does: new arguments for each call, and each reply parsed and checked.
import { SharedArray } from "k6/data";
import execution from "k6/execution";
import http from "k6/http";

const { BASE, LENGTH, RATE, ROWS, USERS = 64 } = __ENV;
const load = RATE ? { executor: "constant-arrival-rate", rate: +RATE, preAllocatedVUs: +USERS } : { executor: "constant-vus", vus: +USERS };
export const options = { insecureSkipTLSVerify: true, scenarios: { calls: { duration: `${LENGTH}s`, ...load } } };

const rows = ROWS && new SharedArray("rows", () => open(ROWS).trim().split("\n"));
const call = JSON.parse(open("call.json"));
const headers = {
  "content-type": "application/json",
  accept: "application/json, text/event-stream",
  "mcp-protocol-version": "2026-07-28",
  "mcp-method": "tools/call",
  "mcp-name": "echo",
};

export default function () {
  call.id = execution.scenario.iterationInTest;
  call.params.arguments = rows ? JSON.parse(rows[call.id % rows.length]) : { q: `item-${call.id}` };
  const { body } = http.post(`${BASE}/mcp`, JSON.stringify(call), { headers });
  const reply = JSON.parse(body.startsWith("event:") ? body.slice(body.indexOf("{")) : body);
  if (reply.id !== call.id || reply.result.isError) execution.test.abort("a call failed");
}
