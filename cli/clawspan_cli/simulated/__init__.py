"""A simulated OpenClaw Gateway, for the demo, tests and benchmarks.

It speaks protocol 4 on loopback, with a Telegram-like channel and an agent that echoes. It keeps
everything in memory and never runs a command. Start with `driver.SimulatedGateway`.
"""
