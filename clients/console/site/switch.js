// The choice of a catalog branch or tag, beside every page.
import { MAIN, currentAddress, currentRef, pageHref } from "./address.js";
import { listRefs } from "./api.js";
import { fill, h } from "./dom.js";
import { refOptions } from "./parts.js";

/** @param {string} ref */
function switchTo(ref) {
  const { page, query } = currentAddress();
  query.delete("snapshot"); // The other ref may not have it.
  location.hash = pageHref(page, query, ref);
}

export class RefSwitch {
  /** @type {HTMLSelectElement} */
  #select = h("select", { onchange: () => switchTo(this.#select.value) });
  element = h("label", { class: "switch" }, h("span", { class: "faint" }, "On"), this.#select);
  /** @type {Ref[]} */
  #refs = [{ name: MAIN, type: "branch", head: "" }];
  #drawn = "";

  constructor() {
    this.#select.ariaLabel = "Branch or tag";
  }

  /** The one in the address, if the last listing had it. */
  get current() {
    return this.#refs.find(({ name }) => name === currentRef());
  }

  async load() {
    this.#refs = await listRefs();
    this.draw();
  }

  draw() {
    const [name, ref] = [currentRef(), this.current];
    const text = JSON.stringify([name, this.#refs.map(({ name, type }) => [name, type])]);
    if (text === this.#drawn) return; // Which would close the list under the user's hand.
    this.#drawn = text;
    fill(this.#select, !ref && h("option", { disabled: true }, name), refOptions(this.#refs));
    this.#select.value = name;
    this.element.dataset.tone = name === MAIN ? MAIN : (ref?.type ?? "");
  }
}
