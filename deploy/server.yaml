# One server, at http://warmpool.warmpool:7070. It waits for a secret named warmpool, with the key token.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warmpool
  namespace: warmpool
spec:
  replicas: 1 # servers share nothing, so a second would not know the first's workspaces
  serviceName: warmpool
  selector:
    matchLabels: {app: warmpool}
  template:
    metadata:
      labels: {app: warmpool}
    spec:
      serviceAccountName: warmpool
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120 # to save the workspaces
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: warmpool
          image: warmpool:dev
          args: [serve, --config=/etc/warmpool/warmpool.yaml]
          env:
            - name: WARMPOOL_STATE_DIR
              value: /state/warmpool
            - name: WARMPOOL_TOKEN
              valueFrom:
                secretKeyRef: {name: warmpool, key: token}
          ports:
            - {name: http, containerPort: 7070}
          readinessProbe: # not /healthz: while the API server restarts, clients should get an error that says so
            tcpSocket: {port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/warmpool}
            - {name: state, mountPath: /state}
      volumes:
        - name: config
          configMap: {name: warmpool}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: warmpool
  namespace: warmpool
spec:
  selector: {app: warmpool}
  ports:
    - {name: http, port: 7070}
