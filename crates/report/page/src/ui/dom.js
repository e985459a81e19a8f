// Builds elements. Strings only ever become text nodes and attribute values.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {string | number | boolean | undefined | EventListener | Record<string, string>} Property */

/**
 * A function among `properties` listens to the event of that name, and an object sets styles.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, Property>} [properties]
 * @param {(Child | Child[])[]} children
 */
export function h(tag, properties = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (typeof value === "function") {
      element.addEventListener(name, value);
    } else if (typeof value === "object") {
      for (const [key, setting] of Object.entries(value)) element.style.setProperty(key, setting);
    } else if (value !== undefined) {
      element.setAttribute(name, String(value));
    }
  }
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {(Child | Child[])[]} children */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) {
    if (child) element.append(typeof child === "string" ? visible(child) : child);
  }
}

/** Spells out control and direction-override characters, as the terminal views do. @param {string} text */
export function visible(text) {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (mark) =>
    mark === "\n" ? mark : `\\u{${mark.charCodeAt(0).toString(16)}}`,
  );
}

/** Keeps a line from breaking after a flag's hyphen. @param {string} text */
export const withWholeFlags = (text) =>
  text
    .split(/(?<=^|[\s(])(-[a-z-][\w-]{0,30})/i)
    .map((part, index) => (index % 2 ? h("span", { class: "whole" }, part) : part));

/**
 * A rounded figure that carries its exact value.
 * @param {number | null | undefined} value
 * @param {(value: number) => string} format
 */
export function figure(value, format, missing = "–") {
  return value == null
    ? h("span", { class: missing === "–" ? "muted blank" : "muted" }, missing)
    : h("data", { value }, format(value));
}
