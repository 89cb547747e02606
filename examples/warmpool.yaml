# warmpool serve --config examples/warmpool.yaml
#
# Each key is a flag of `warmpool serve`, and a flag on the command line wins.

max-size: 16 # containers, of all pools and workspaces together
workspace-idle-timeout: 30m
retention: 720h # then an unused workspace is removed, with its files

# The policy. The pools below must pass it too.
allow-image:
  - python:*
  - node:*
deny-escapes: true

# What every pool starts from.
image: python:3.13-slim
memory: 2g
env:
  TZ: UTC

pools:
  node:
    image: node:22-slim
    min-idle: 0
  grader:
    memory: 256m
    storage: memory
    timeout: 10s
    reuse: never
    max-size: 4
