// What outlives a reload. Each page has its own, for as long as its tab is open.

const keyOf = (/** @type {string} */ name) => `tokenroof ${location.pathname} ${name}`;

/** @param {string} name @returns {any} */
export function recalled(name) {
  try {
    return JSON.parse(sessionStorage.getItem(keyOf(name)) ?? "null");
  } catch {
    return null;
  }
}

/** @param {string} name @param {unknown} value */
export function remember(name, value) {
  try {
    sessionStorage.setItem(keyOf(name), JSON.stringify(value));
  } catch {
    // A sandboxed frame has no storage, and the page works without.
  }
}
