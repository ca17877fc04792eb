// Trades a credential for a token. The secret itself is not kept.
import { call, keepToken } from "./api.js";
import { fill, h } from "./dom.js";
import { problem } from "./parts.js";

/** @param {string} given ID:SECRET, or a token, which has no colon. */
async function tokenFor(given) {
  const [, id, secret] = /^([^:]*):(.*)$/s.exec(given) ?? [];
  if (id === undefined) return encodeURI(given); // So that a header can hold whatever was typed.
  const form = { grant_type: "client_credentials", client_id: id, client_secret: secret };
  const reply = await call("v1/oauth/tokens", { method: "POST", body: new URLSearchParams(form) });
  return reply.access_token;
}

/**
 * @param {string} reason Why the last token will not do, or nothing.
 * @param {() => void} enter
 */
export function signInPage(reason, enter) {
  const notice = h("div", {}, reason && problem(reason));
  const input = h("input", {
    type: "password",
    required: true,
    autocomplete: "off",
    placeholder: "ID:SECRET",
  });
  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    try {
      keepToken(await tokenFor(input.value.trim()));
      enter();
    } catch (error) {
      fill(notice, problem(error));
    }
  }
  return h(
    "main",
    { class: "alone" },
    h(
      "form",
      { class: "card sign-in", onsubmit },
      h(
        "h1",
        { class: "brand" },
        h("img", { src: "console/icon.svg", alt: "" }),
        "Sign in to frazil",
      ),
      h("label", {}, "Credential or access token", input),
      notice,
      h("button", { class: "primary" }, "Sign in"),
      h(
        "p",
        {},
        "The root credential is the server’s --root-credential, or the one that it printed on its first start.",
      ),
    ),
  );
}
