# Sends each row of a file once, four at a time, and checks each reply.
#   mcpramp run data-driven.yaml --set url=http://localhost:8000/mcp
name: data-driven
params: {url: null}
server: {url: "${url}"}
data: queries.csv
row_order: unique
concurrency: 4
requests: 8
warmup: 0s
steps:
  - name: search
    tool: search
    args: {q: "${row.query}", limit: "${number(row.limit)}"}
    expect: {values: {$.query: "${row.query}"}}
