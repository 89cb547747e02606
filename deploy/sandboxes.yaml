# The namespace for warmpool's pods, and all that a host may do there.
apiVersion: v1
kind: Namespace
metadata:
  name: warmpool-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: no-network
  namespace: warmpool-sandboxes
spec:
  podSelector:
    matchLabels:
      warmpool.network: none
  policyTypes: [Ingress, Egress]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: warmpool
  namespace: warmpool-sandboxes
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create] # a WebSocket needs get; SPDY needs create
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: warmpool
  namespace: warmpool-sandboxes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: warmpool
subjects:
  - kind: ServiceAccount
    name: warmpool
    namespace: warmpool
