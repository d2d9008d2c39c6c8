// Asks for this page again, with the proof that only our own origin's storage holds.

const url = new URL(location);
url.searchParams.set("proof", localStorage.getItem("clawspan-proof") ?? "");
location.replace(url);
