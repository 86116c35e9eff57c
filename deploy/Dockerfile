# From the root of a clone:  docker build -f deploy/Dockerfile -t specgate .

# Any image with Node 20 or later, npm and a shell.
ARG BASE=node:24-slim

FROM ${BASE} AS build
WORKDIR /opt/specgate
COPY . .
RUN npm ci --include=dev --ignore-scripts --cache /tmp/npm \
 && npm run build \
 && mkdir -p /out/opt /out/usr/local/bin \
 && mv dist/bin /out/opt/specgate \
 && rm -r /tmp/npm node_modules \
 && ln -s /opt/specgate/specgate.cjs /out/usr/local/bin/specgate \
 && chmod -R a+rX /out

FROM ${BASE}
COPY --from=build /out /
ENV SPECGATE_ADMIN_LISTEN=http://127.0.0.1:9470
USER 65532:65532
HEALTHCHECK --interval=10s --timeout=10s --start-period=30s CMD ["specgate", "health"]
ENTRYPOINT ["specgate"]
CMD ["serve"]
