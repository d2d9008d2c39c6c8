// Requests to our own server, with the proof that the request comes from one of our pages.

const PROOF = "clawspan-proof";

export class Refusal extends Error {
  constructor(status, reply) {
    super(reply.error ?? "");
    this.status = status;
    this.reply = reply;
  }
}

function proof() {
  try {
    return localStorage.getItem(PROOF) ?? "";
  } catch {
    return ""; // A chat app's web view may have no storage, and a ticket needs none.
  }
}

export function eventsFrom(path, after) {
  const url = new URL(path, location);
  if (after) url.searchParams.set("after", after);
  if (url.protocol === "http:") url.searchParams.set("proof", proof());
  return new EventSource(url);
}

export function hideProof() {
  const url = new URL(location);
  if (!url.searchParams.has("proof")) return;
  url.searchParams.delete("proof");
  history.replaceState(null, "", url);
}

export async function post(url, fields, { headers = {}, signal } = {}) {
  const response = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", "x-clawspan-proof": proof(), ...headers },
    body: JSON.stringify(fields),
    signal,
  }).catch((error) => {
    throw signal?.aborted ? error : new Error("The web service does not answer. Is it running?");
  });
  const isJson = response.headers.get("content-type") === "application/json";
  const reply = isJson ? await response.json() : { error: await response.text() };
  if (!response.ok) throw new Refusal(response.status, reply);
  if (reply.proof) localStorage.setItem(PROOF, reply.proof);
  return reply;
}
