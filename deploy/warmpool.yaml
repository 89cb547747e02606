# The server's config file: see docs/guides/server.md.
engine: kubernetes
namespace: warmpool-sandboxes
listen: 0.0.0.0:7070
allow-plaintext: true # within the cluster; or mount a certificate, and set tls-cert and tls-key
log-format: json
max-size: 50
min-idle: 4
