// Calls the server's API.

export class ApiError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/**
 * @param {string} path
 * @param {string} key
 * @param {RequestInit} options
 */
async function call(path, key, options = {}) {
  /** @type {Record<string, string>} */
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const response = await fetch(new Request(path, { ...options, headers })).catch(() => {
    throw new Error("The server does not answer. Check that it is running.");
  });
  if (response.ok) return response;
  if (response.status === 401) throw new ApiError("Enter the server's API key in Settings.", 401);
  // A proxy's error page is not JSON.
  const body = await response.json().catch(() => null);
  const message = body?.error?.message ?? `The server answered with status ${response.status}.`;
  throw new ApiError(message, response.status);
}

/**
 * @param {string} key
 * @returns {Promise<string[]>}
 */
export async function listModels(key) {
  const { data } = await (await call("v1/models", key)).json();
  return data.map((/** @type {{id: string}} */ model) => model.id);
}

/**
 * Yields the chunks of a chat completion.
 * @param {object} request
 * @param {string} key
 * @param {AbortSignal} signal
 */
export async function* streamReply(request, key, signal) {
  const body = JSON.stringify({ ...request, stream: true });
  const response = await call("v1/chat/completions", key, { method: "POST", body, signal });
  const bytes = /** @type {ReadableStream<Uint8Array>} */ (response.body);
  const reader = bytes.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ""; ; ) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) throw new Error("The connection to the server broke.");
    const events = (rest + value).split("\n\n");
    rest = events.pop() ?? "";
    for (const event of events.filter((event) => event.startsWith("data: "))) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice(6));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}
