FROM warmpool-test/debian:1
COPY root/ /
RUN python3 -m compileall -q -x '/(tests|test)/' /usr/local/lib/python3.11/dist-packages \
 && for prefix in /opt/python*; do "$prefix/bin/python3" -m compileall -qf -x '/(tests?|lib2to3|site-packages)/' "$prefix"/lib/python3.*[0-9]; done
