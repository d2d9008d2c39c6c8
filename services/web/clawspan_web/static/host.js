// The host's side of the MCP Apps protocol. What an App may do is decided by the registry, which
// checks each relayed request; nothing here is trusted to hold an App back.

import { post } from "./http.js";

const PROTOCOL = "2026-01-26";
const LOAD_MS = 30_000;
const TEARDOWN_MS = 1000;
const MAX_HEIGHT = 4000;
const MAX_IN_FLIGHT = 32;
const RELAYED = ["tools/list", "tools/call", "resources/list", "resources/templates/list", "resources/read"];
const dark = matchMedia("(prefers-color-scheme: dark)");
const theme = () => (dark.matches ? "dark" : "light");
const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
const say = (place, text) => place.replaceChildren(make("p", { className: "empty", textContent: text }));
const failure = (code, message) => Object.assign(new Error(message), { code });

export async function show(place) {
  const ticketed = "ticket" in place.dataset;
  const base = ticketed ? "/apps/open" : "/apps";
  const fields = ticketed ? { ticket: location.hash.slice(1) } : { view: place.dataset.view };
  if (ticketed) addEventListener("hashchange", () => location.reload());
  try {
    const view = await post(`${base}/load`, fields, { signal: AbortSignal.timeout(LOAD_MS) });
    new Host(place, view, `${base}/relay`);
  } catch (error) {
    say(place, error.name === "TimeoutError" ? "The App did not load in 30 seconds. Try again." : error.message);
  }
}

class Host {
  #calls = new Map();
  #ended = new AbortController();
  #closing = false;

  constructor(place, view, relayUrl) {
    Object.assign(this, { place, view, relayUrl, sandbox: new URL(view.frame).origin });
    if (this.sandbox === location.origin) throw new Error("The sandbox needs an origin of its own.");
    this.frame = make("iframe", { title: view.title, referrerPolicy: "no-referrer", src: view.frame });
    this.frame.sandbox = "allow-scripts allow-same-origin allow-forms";
    this.bar = make("p", { className: "bar", textContent: view.title });
    if (view.readOnly) this.bar.append(make("span", { className: "tag warning", textContent: "read-only" }));
    place.replaceChildren(this.bar, this.frame);

    const { signal } = this.#ended;
    addEventListener("message", (event) => this.#receive(event), { signal });
    addEventListener("pagehide", () => this.#end("This App was closed."), { signal });
    place.addEventListener("replaced", () => this.#end(""), { signal });
    dark.addEventListener("change", () => this.#notify("host-context-changed", { theme: theme() }), { signal });
    const advice = `The sandbox at ${this.sandbox} does not answer. The browser must be able to reach it.`;
    this.loading = setTimeout(() => this.#end(advice), LOAD_MS);
  }

  #send(message) {
    this.frame.contentWindow?.postMessage({ jsonrpc: "2.0", ...message }, this.sandbox);
  }

  #notify(name, params) {
    this.#send({ method: `ui/notifications/${name}`, params });
  }

  #end(text) {
    clearTimeout(this.loading);
    this.#ended.abort();
    for (const call of this.#calls.values()) call.abort();
    say(this.place, text);
  }

  async #receive({ source, origin, data }) {
    if (source !== this.frame.contentWindow || origin !== this.sandbox || data?.jsonrpc !== "2.0") return;
    const { id, method, params } = data;
    if (method === undefined) {
      if (id === "teardown" && this.#closing) this.#end("This App has closed.");
    } else if (id === undefined) {
      this.#notified(method, params ?? {});
    } else {
      try {
        this.#send({ id, result: await this.#answer(id, method, params ?? {}) });
      } catch (error) {
        const code = error.name === "AbortError" ? null : (error.code ?? -32603);
        if (code !== null) this.#send({ id, error: { code, message: error.message } });
      }
    }
  }

  #notified(method, params) {
    switch (method) {
      case "ui/notifications/sandbox-proxy-ready":
        clearTimeout(this.loading);
        return this.#notify("sandbox-resource-ready", { html: this.view.html });
      case "ui/notifications/initialized":
        if (this.view.readOnly) return;
        this.#notify("tool-input", { arguments: JSON.parse(this.view.arguments || "{}") });
        return this.#notify("tool-result", JSON.parse(this.view.result));
      case "ui/notifications/size-changed":
        if (params.height > 0) this.frame.style.height = `${Math.min(params.height, MAX_HEIGHT)}px`;
        return;
      case "ui/notifications/request-teardown":
        this.#closing = true;
        this.#send({ id: "teardown", method: "ui/resource-teardown", params: {} });
        return setTimeout(() => this.#end("This App has closed."), TEARDOWN_MS);
      case "notifications/cancelled":
        return this.#calls.get(params.requestId)?.abort();
    }
  }

  #answer(id, method, params) {
    if (RELAYED.includes(method)) return this.#relay(id, method, params);
    switch (method) {
      case "ui/initialize":
        return this.#introduction();
      case "ui/request-display-mode":
        return { mode: "inline" };
      case "ui/open-link":
        return this.#offerLink(String(params.url));
      case "ping":
        return {};
    }
    throw failure(-32601, `This host does not offer ${method}.`);
  }

  #introduction() {
    const { view } = this;
    return {
      protocolVersion: PROTOCOL,
      hostInfo: { name: "clawspan", version: view.hostVersion },
      hostCapabilities: {
        openLinks: {},
        sandbox: { csp: view.csp, permissions: {} },
        ...(view.readOnly ? {} : { serverTools: {}, serverResources: {} }),
      },
      hostContext: {
        ...(view.tool ? { toolInfo: { tool: JSON.parse(view.tool) } } : {}),
        theme: theme(),
        displayMode: "inline",
        availableDisplayModes: ["inline"],
        containerDimensions: { width: this.frame.clientWidth, maxHeight: MAX_HEIGHT },
        locale: navigator.language,
        timeZone: Intl.DateTimeFormat().resolvedOptions().timeZone,
        platform: "web",
      },
    };
  }

  // A link could carry data past the App's CSP, so only the user's own click follows it.
  #offerLink(url) {
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) return { isError: true };
    const { href, host } = new URL(url);
    this.bar.querySelector("a")?.remove();
    this.bar.append(make("a", { href, target: "_blank", rel: "noopener noreferrer", textContent: `Open ${host}` }));
    return {};
  }

  async #relay(id, method, params) {
    if (this.#calls.size >= MAX_IN_FLIGHT || this.#calls.has(id)) {
      throw failure(-32600, `An App may have ${MAX_IN_FLIGHT} requests in flight, each with its own id.`);
    }
    const call = new AbortController();
    const options = { signal: call.signal, headers: { "x-clawspan-grant": this.view.grant ?? "" } };
    this.#calls.set(id, call);
    try {
      const reply = await post(this.relayUrl, { view: this.view.id, method, params }, options);
      if (!reply.failure) return JSON.parse(reply.result);
      const { code, message } = JSON.parse(reply.failure);
      throw failure(code, message);
    } finally {
      this.#calls.delete(id);
    }
  }
}
