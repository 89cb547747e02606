kind: KubeletConfiguration
apiVersion: kubelet.config.k8s.io/v1beta1
podPidsLimit: 512
containerRuntimeEndpoint: unix://@DIR@/containerd.sock
podLogsDir: "@DIR@/logs"
authentication:
  x509: {clientCAFile: "@DIR@/cert.pem"}
  webhook: {enabled: false}
authorization: {mode: AlwaysAllow}
# The rest asks as little of the machine as it can.
cgroupDriver: cgroupfs
failSwapOn: false
makeIPTablesUtilChains: false
maxOpenFiles: @FILES@
oomScoreAdj: 0
resolvConf: ""
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100 # nothing could be pulled again
