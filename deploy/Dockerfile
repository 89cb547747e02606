# The server's image; `make image` builds it. Its shell lets it serve as --init-image too.
ARG BASE=alpine:3.22
FROM ${BASE}
COPY warmpool /usr/local/bin/warmpool
USER 1000:1000
ENTRYPOINT ["/usr/local/bin/warmpool"]
