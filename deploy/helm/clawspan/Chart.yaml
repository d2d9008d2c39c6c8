apiVersion: v2
name: clawspan
description: OpenClaw's conversations and MCP servers, as replicated gRPC services
type: application
version: 0.2.1
appVersion: 0.2.1
kubeVersion: ">=1.27.0-0"
