FROM debian:bookworm-slim
COPY packages /tmp/packages
RUN apt-get update \
 && xargs apt-get install --yes --no-install-recommends </tmp/packages \
 && rm -r /tmp/packages /var/lib/apt/lists/*
