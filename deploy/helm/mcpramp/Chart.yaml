apiVersion: v2
name: mcpramp
description: One load test of an MCP server or an HTTP API, as a controller Job and a Job of agents
type: application
version: 0.1.0
appVersion: 0.1.0
# From here on, one failed index of a Job does not end the others.
kubeVersion: ">=1.29.0-0"
