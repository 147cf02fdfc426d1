// Renders a model's Markdown. This is the only place where its text becomes markup: raw HTML stays
// text, an image becomes a link, and a link can only lead to a web page or an email address.

const { markdownit, hljs } = /** @type {any} */ (globalThis);
const markdown = markdownit({ html: false, linkify: true, breaks: true });
const { escapeHtml } = markdown.utils;

/** @typedef {(tokens: any[], index: number) => string} Rule */
/** @type {Record<string, Rule>} */
const rules = markdown.renderer.rules;

/** Longer code is not coloured, since some grammars take quadratic time. */
const MAX_COLOURED_LENGTH = 30_000;
const TEX_CLOSINGS = new Map([["\\(", "\\)"], ["\\[", "\\]"], ["$$", "$$"]]);

markdown.validateLink = (/** @type {string} */ url) => /^(https?:\/\/|mailto:)/i.test(url);
// Without this, a file name such as setup.py would be taken for a site.
markdown.linkify.set({ fuzzyLink: false, fuzzyEmail: false });

// TeX is shown as code, since Markdown would take its backslashes and underscores for its own.
markdown.inline.ruler.before("escape", "tex", (/** @type {any} */ state, isProbe = false) => {
  const opening = state.src.slice(state.pos, state.pos + 2);
  const closing = TEX_CLOSINGS.get(opening);
  const end = closing ? state.src.indexOf(closing, state.pos + 2) + 2 : 0;
  if (end < state.pos + 5 || end > state.posMax) return false;
  if (!isProbe) state.push("code_inline", "code", 0).content = state.src.slice(state.pos, end);
  state.pos = end;
  return true;
});

/** @param {string} url */
const openLink = (url) =>
  `<a href="${escapeHtml(url)}" title="${escapeHtml(url)}" target="_blank" rel="noreferrer">`;

rules.link_open = (tokens, index) => openLink(tokens[index].attrGet("href"));
rules.image = (tokens, index) => {
  const { content } = tokens[index];
  return `${openLink(tokens[index].attrGet("src"))}${escapeHtml(content || "image")}</a>`;
};

// The page's security policy forbids the style attributes that would align a column.
rules.th_open = rules.td_open = (tokens, index) => {
  const side = tokens[index].attrGet("style")?.match(/left|center|right/);
  return `<${tokens[index].tag}${side ? ` align="${side[0]}"` : ""}>`;
};

rules.fence = rules.code_block = (tokens, index) => {
  const { info, content } = tokens[index];
  const [language] = info.trim().split(/\s/);
  const code =
    content.length <= MAX_COLOURED_LENGTH && hljs.getLanguage(language)
      ? hljs.highlight(language, content, true).value
      : escapeHtml(content);
  const button = `<button class="icon" data-action="copy-code" aria-label="Copy code"
    title="Copy code"><svg><use href="#copy-icon"/></svg></button>`;
  return `<figure><figcaption><span>${escapeHtml(language)}</span>${button}</figcaption>
    <pre><code>${code}</code></pre></figure>`;
};

/**
 * Makes `element` show `text`. Blocks that have not changed stay in place, so that text can be
 * selected and code scrolled while a reply grows.
 * @param {Element} element
 * @param {string} text
 */
export function showMarkdown(element, text) {
  const template = document.createElement("template");
  template.innerHTML = markdown.render(text);
  const [shown, blocks] = [[...element.children], [...template.content.children]];
  blocks.forEach((block, index) => {
    if (!shown[index]) element.append(block);
    else if (!shown[index].isEqualNode(block)) shown[index].replaceWith(block);
  });
  shown.slice(blocks.length).forEach((block) => block.remove());
}
