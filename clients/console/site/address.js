// The console's own addresses. Each holds the catalog ref, so that a link or a reload stays on it.

export const MAIN = "main";

export function currentAddress() {
  const [, page = "", search = ""] = /^#\/(\w*)\??(.*)/s.exec(location.hash) ?? [];
  return { page, query: new URLSearchParams(search) };
}

export function currentRef() {
  return currentAddress().query.get("ref") || MAIN;
}

/**
 * @param {string} page
 * @param {Texts | string[][] | URLSearchParams} [parameters]
 * @param {string} [ref]
 */
export function pageHref(page, parameters = {}, ref = currentRef()) {
  const query = new URLSearchParams(parameters);
  if (ref === MAIN) query.delete("ref");
  else query.set("ref", ref);
  return `#/${page}${query.size ? "?" : ""}${query}`;
}

/**
 * That of a table or a view. Names stay out of the path, where ".." means more.
 * @param {TableName} name
 * @param {string} page
 * @param {Texts} [more]
 * @param {string} [ref]
 */
export function hrefOf({ namespace, name }, page = "overview", more = {}, ref = currentRef()) {
  const levels = namespace.map((level) => ["in", level]);
  return pageHref(page, [...levels, ["name", name], ...Object.entries(more)], ref);
}
