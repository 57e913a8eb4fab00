url: ${env.BASE}/mcp
tool: echo
args: {q: "item-${n}"}
concurrency: 64
duration: ${env.LENGTH}s
warmup: 0s
threads: 1
