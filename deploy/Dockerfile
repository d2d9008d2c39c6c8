# From the root of the repository:
#   docker build -f deploy/Dockerfile -t clawspan:0.2.1 .
#   docker build -f deploy/Dockerfile -t clawspan:0.2.1-tools --target tools .
FROM python:3.11-slim-bookworm AS build
WORKDIR /src
COPY . .
RUN python -m venv /opt/clawspan && /opt/clawspan/bin/pip install --no-cache-dir -c constraints.txt .

FROM python:3.11-slim-bookworm AS base
RUN useradd --uid 10001 --user-group --home-dir /tmp --no-create-home clawspan \
    && ln -s /opt/clawspan/bin/clawspan /usr/local/bin/clawspan
COPY --from=build /opt/clawspan /opt/clawspan
ENV HOME=/tmp
USER 10001:10001
ENTRYPOINT ["clawspan"]

FROM node:24-bookworm-slim AS node

# For a registry that runs stdio servers: npx, uvx, and an init that reaps their orphans.
FROM base AS tools
USER 0
COPY --from=node /usr/local/bin/node /usr/local/bin/
COPY --from=node /usr/local/lib/node_modules/npm /usr/local/lib/node_modules/npm
RUN ln -s ../lib/node_modules/npm/bin/npm-cli.js /usr/local/bin/npm \
    && ln -s ../lib/node_modules/npm/bin/npx-cli.js /usr/local/bin/npx \
    && apt-get update && apt-get install -y --no-install-recommends git tini \
    && rm -rf /var/lib/apt/lists/* \
    && pip install --no-cache-dir uv==0.14.0
USER 10001:10001
ENTRYPOINT ["tini", "--", "clawspan"]

FROM base
