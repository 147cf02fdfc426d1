// Small helpers for the page's elements.

/**
 * Finds an element. Most that the page needs are form controls, so the type has their members.
 * @param {string} selector
 * @param {ParentNode} parent
 */
export const find = (selector, parent = document) =>
  /** @type {HTMLInputElement} */ (parent.querySelector(selector));

/** @param {string} selector The selector of a template with one element. */
export const instantiate = (selector) => {
  const template = /** @type {HTMLTemplateElement} */ (document.querySelector(selector));
  return /** @type {HTMLElement} */ (document.importNode(template.content.children[0], true));
};

/**
 * Makes Enter call `submit`. With Shift, or on a touch screen, it starts a new line.
 * @param {HTMLElement} box
 * @param {() => void} submit
 */
export function submitOnEnter(box, submit) {
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    if (matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    submit();
  });
}

/**
 * @param {string} text
 * @param {Element} button The button that shows that the text was copied.
 */
export async function copy(text, button) {
  if (isSecureContext) {
    await navigator.clipboard.writeText(text);
  } else {
    // A page that comes over plain HTTP from another machine has no `navigator.clipboard`.
    const fill = (/** @type {ClipboardEvent} */ event) => {
      event.clipboardData?.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    document.execCommand("copy");
    document.removeEventListener("copy", fill);
  }
  button.classList.add("copied");
  setTimeout(() => button.classList.remove("copied"), 1500);
}
