// Calls to the detector. A failure's message is the detector's own.

const patience = 30000;

export async function call(path, options = {}) {
  const response = await fetch(`api/${path}`, { signal: AbortSignal.timeout(patience), ...options });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

export const get = async (path) => (await call(path)).json();

export const post = async (path, value) => (await call(path, { method: "POST", body: JSON.stringify(value) })).json();

export const picture = async (path, signal) => createImageBitmap(await (await call(path, { signal })).blob());

// download fetches the file itself, since a plain link could not show why it failed.
export async function download(query, format) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await (await call(`download?${query}&format=${format}`, { signal: null })).blob());
  link.download = `detections.${format}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), patience);
}
