# The server's identity. Its namespace is not its pods', so its Role does not cover itself or its secret.
apiVersion: v1
kind: Namespace
metadata:
  name: warmpool
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: warmpool
  namespace: warmpool
