// `node oidc.mjs PEERS ISSUER` runs oidc-provider on loopback behind oidc.py, and prints its port.
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const [peers, issuer] = process.argv.slice(2);
const entry = createRequire(`${peers}/`).resolve("oidc-provider");
const { default: Provider } = await import(pathToFileURL(entry));
const scopes = ["mcp:read", "mcp:write"];
const lifetime = (ctx) => Number(ctx.get("x-access-ttl"));

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "known",
      client_secret: "known-client-secret",
      redirect_uris: ["https://app.example/callback"],
      grant_types: ["authorization_code", "refresh_token", "client_credentials"],
    },
  ],
  scopes: ["openid", "offline_access", ...scopes],
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    clientCredentials: { enabled: true },
    resourceIndicators: {
      enabled: true,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, audience) => ({ scope: scopes.join(" "), audience }),
    },
  },
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  clockTolerance: 0,
  ttl: { AccessToken: lifetime, ClientCredentials: lifetime },
});

const handle = provider.callback();
const server = createServer(async (request, response) => {
  if (request.url !== "/holder") return handle(request, response);
  const value = request.headers["x-token"];
  const token =
    (await provider.AccessToken.find(value)) ?? (await provider.ClientCredentials.find(value));
  response.end(JSON.stringify(token ? [token.accountId ?? token.clientId, token.scope ?? ""] : null));
});
server.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
process.stdin.on("end", () => process.exit()).resume();
