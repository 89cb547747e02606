resources: [account.yaml, sandboxes.yaml, server.yaml]
configMapGenerator:
  - name: warmpool
    namespace: warmpool
    files: [warmpool.yaml]
images:
  - name: warmpool
    newName: warmpool # where you pushed it
