# Build from the repository's root: docker build -f docker/Dockerfile -t deephaven-bridge .
FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY src src
COPY connectors connectors
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:24-slim
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY proto proto
RUN install -d -o node -g node -m 700 /var/lib/dh-bridge
# By number, so that Kubernetes can tell that it is not root.
USER 1000:1000
VOLUME /var/lib/dh-bridge
EXPOSE 9464
# Needs `http: { listen: ... }` on port 9464 in the config.
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s \
  CMD ["node", "-e", "fetch('http://127.0.0.1:9464/healthz').then((answer) => process.exit(answer.ok ? 0 : 1))"]
ENTRYPOINT ["node", "/app/dist/src/cli/main.js"]
CMD ["run", "/etc/dh-bridge/connector.yaml"]
