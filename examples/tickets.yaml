# A REST workflow that creates something, and removes it whatever happens.
#   API_KEY=... mcpramp run tickets.yaml --set api=http://localhost:8000/api
name: tickets
params: {api: null}
base_url: ${api}
arrival_rate: 20/s
duration: 2m
warmup: 10s
setup:
  - {name: login, post: /auth/token, json: {key: $env.API_KEY}, capture: {token: $.access_token}}
steps:
  - {name: create, post: /tickets, bearer: "${token}", json: {title: "load ${run}-${n}"}, expect: 201, capture: {id: $.id}}
  - {name: read, get: "/tickets/${id}", bearer: "${token}", expect: {values: {$.title: "load ${run}-${n}"}}}
  - {name: close, patch: "/tickets/${id}", bearer: "${token}", json: {status: closed}}
  - {name: delete, delete: "/tickets/${id}", bearer: "${token}", always: true}
cleanup:
  find:
    - {name: login, post: /auth/token, json: {key: $env.API_KEY}, capture: {token: $.access_token}}
    - {name: list, get: /tickets, query: {after: "${next}"}, bearer: "${token}", capture: {items: $.items, next: $.next}}
  remove: {delete: "/tickets/${item.id}", bearer: "${token}"}
