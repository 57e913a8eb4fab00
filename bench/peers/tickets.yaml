steps:
  - {name: login, post: /api/auth/token, json: {key: open-sesame}, capture: {token: $.access_token}}
  - {name: create, post: /api/tickets, bearer: "${token}", json: {title: "bench ${run}-${n}"}, capture: {id: $.id}}
  - {name: read, get: "/api/tickets/${id}", bearer: "${token}"}
  - {name: update, patch: "/api/tickets/${id}", bearer: "${token}", json: {status: closed}}
  - {name: delete, delete: "/api/tickets/${id}", bearer: "${token}", always: true}
cleanup:
  find: [{name: list, get: /api/left, query: {after: "${next}"}, capture: {items: $.items, next: $.next}}]
  remove: {delete: "/api/tickets/${item.id}"}
