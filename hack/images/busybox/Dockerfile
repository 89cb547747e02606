FROM busybox:1.37-musl AS build
RUN mkdir -p /image/etc && mkdir -m 1777 /image/tmp && cp -a /bin /image/bin

FROM scratch
COPY --from=build /image /
