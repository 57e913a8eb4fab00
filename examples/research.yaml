# Two tasks that a model does on an MCP server, nine of the first for each of the second.
#   mcpramp run research.yaml --set url=http://localhost:8000/mcp
name: research
params: {url: null}
server: {url: "${url}"}
data: queries.csv
arrival_rate: 50/s
duration: 5m
ramp: 30s
fail_on: ["errorRate<1%"]
workflows:
  - name: browse
    weight: 9
    steps:
      - {name: find, tool: search, args: {q: "${row.query}"}, capture: {id: "$.hits[0].id"}, think: 100ms..300ms}
      - {name: open, resource: "doc://${id}", timeout: 5s}
  - name: order
    weight: 1
    steps:
      - {name: book, tool: book, answers: {approval: {sure: true}}}
