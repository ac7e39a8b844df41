// Runs in a Node worker before the app is loaded, to say whose model call each one is.
// As a request goes out, the token in the relay's address is exchanged for that of the case.
"use strict";

const http = require("node:http");
const https = require("node:https");
const { syncBuiltinESMExports } = require("node:module");

module.exports = (worker) => {
  const settings = JSON.parse(process.env.EVALRUN_RELAY);
  const shared = settings.base + settings.token;
  const basePath = new URL(settings.base).pathname;
  const generating = new RegExp(settings.generating + "(\\?|$)");
  const pointed = new Map(Object.entries(settings.vendors));
  const plainFetch = globalThis.fetch;

  const embedding = /(\/embeddings|mbedContents?)(\?|$)/;

  function token() {
    const request = worker.request();
    if (request && "context" in request) return request.context ?? settings.nobody;
    // What an import has left running, such as a timer, may work for any case.
    return request && !request.answered ? settings.starting : settings.token;
  }

  const marked = (text) => text.replace(basePath + settings.token, basePath + token());
  const tell = async (url, body) => (await plainFetch(url, { method: "POST", body })).text();

  function noteIfUnseen(method, path) {
    const isPaid = generating.test(path) || (settings.offline && embedding.test(path));
    if (/^post$/i.test(method) && isPaid && !path.includes(basePath)) {
      return tell(`${settings.base}${token()}/unseen`, "").catch(() => {});
    }
  }

  /** The app may have set an address itself, from a .env file, or have left it to the SDK. */
  async function relayed(url) {
    if (url.startsWith(shared) || token() === settings.nobody) return marked(url);
    const known = [...settings.variables.map((name) => process.env[name]), ...pointed.keys()];
    const base = known.map((each) => each?.replace(/\/+$/, "")).find((b) => b && url.startsWith(b + "/"));
    if (!base) return url;
    if (!pointed.has(base)) pointed.set(base, tell(settings.point, base));
    return marked((await pointed.get(base)) + url.slice(base.length));
  }

  globalThis.fetch = async function fetch(input, init) {
    const isRequest = input instanceof Request;
    const given = isRequest ? input.url : String(input);
    const url = await relayed(given);
    if (url !== given) return plainFetch(isRequest ? new Request(url, input) : url, init);
    const noted = noteIfUnseen(init?.method ?? input?.method, given);
    await noted;
    if (noted && settings.offline) throw new Error(settings.offline);
    return plainFetch(input, init);
  };

  for (const library of [http, https]) {
    library.request = new Proxy(library.request, {
      apply(original, self, values) {
        const request = Reflect.apply(original, self, values);
        request.path = marked(request.path); // It is not sent before the body is.
        if (noteIfUnseen(request.method, request.path) && settings.offline) {
          request.destroy(new Error(settings.offline));
        }
        return request;
      },
    });
  }
  syncBuiltinESMExports();
};
