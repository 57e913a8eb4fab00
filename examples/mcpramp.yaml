# Assertions for `mcpramp check`.
server: {command: node, args: [dist/server.js]}
defaults: {iterations: 200, warmup: 3}
expect: {tools: [search], schemasValid: true, toolListTokens: 2000}
latency:
  - {id: search, tool: search, args: {q: "tea ${n}"}, p95: 200ms, errorRate: 0, maxTokens: 1500}
  - {id: listing, probe: listTools, p95: 100ms}
