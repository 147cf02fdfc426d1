// The dialog of settings, and the choice of model. The browser keeps them for all chats, except the
// API key, which lasts only as long as the tab.
import { listModels } from "./api.js";
import { find } from "./dom.js";

const STORAGE_KEY = "ds4.settings";
const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("dialog"));
const [keyField, modelField] = [find("#key"), find("#model")];
const fields = /** @type {HTMLInputElement[]} */ ([...dialog.querySelectorAll("[name]")]);

/** @type {Record<string, string>} The text of each field, by its name. */
const values = JSON.parse(localStorage.getItem(STORAGE_KEY) ?? "{}");

export const apiKey = () => keyField.value.trim();
export const systemPrompt = () => (values.system?.trim() ? values.system : "");
export const chosenModel = () => modelField.value;

/** Returns the settings that are fields of a request, without those that are left empty. */
export function requestFields() {
  /** @type {Record<string, string | number>} */
  const request = chosenModel() ? { model: chosenModel() } : {};
  for (const { name, type } of fields)
    if (values[name] && name !== "system" && name !== "theme")
      request[name] = type === "number" ? Number(values[name]) : values[name];
  return request;
}

export async function loadModels() {
  const names = await listModels(apiKey());
  modelField.replaceChildren(...names.map((name) => new Option(name, name)));
  if (names.includes(values.model)) modelField.value = values.model;
}

export function askForKey() {
  if (!dialog.open) dialog.showModal();
  keyField.focus();
}

function showValues() {
  document.documentElement.dataset.theme = values.theme ?? "";
  find("#system").hidden = !systemPrompt();
  find("#system div").textContent = systemPrompt();
}

/**
 * @param {string} name
 * @param {string} value
 */
function store(name, value) {
  values[name] = value;
  showValues();
  localStorage.setItem(STORAGE_KEY, JSON.stringify(values));
}

function fillFields() {
  for (const field of fields) field.value = values[field.name] ?? "";
}

for (const field of fields)
  field.addEventListener("input", () => field.validity.valid && store(field.name, field.value));
modelField.addEventListener("change", () => store("model", modelField.value));
keyField.addEventListener("input", () => sessionStorage.setItem("ds4.key", keyField.value));
find("#open-settings").addEventListener("click", () => {
  fillFields();
  dialog.showModal();
});

keyField.value = sessionStorage.getItem("ds4.key") ?? "";
fillFields();
showValues();
