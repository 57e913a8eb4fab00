// The same as tickets.yaml.
import execution from "k6/execution";
import http from "k6/http";

export const options = { vus: 64, duration: `${__ENV.LENGTH}s` };

function send(method, path, name, token, json) {
  const headers = { "content-type": "application/json", authorization: `Bearer ${token}` };
  const reply = http.request(method, `${__ENV.BASE}/api${path}`, json && JSON.stringify(json), { headers, tags: { name } });
  if (reply.status !== 200) execution.test.abort(`${name} failed`);
  return reply;
}

export default function () {
  const token = send("POST", "/auth/token", "login", "", { key: "open-sesame" }).json().access_token;
  const { id } = send("POST", "/tickets", "create", token, { title: `bench ${execution.scenario.iterationInTest}` }).json();
  send("GET", `/tickets/${id}`, "read", token);
  send("PATCH", `/tickets/${id}`, "update", token, { status: "closed" });
  send("DELETE", `/tickets/${id}`, "delete", token);
}
