// What the other scripts share. All text enters the page as text, and never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// With a body, it is a POST. An error has the server's own words.
export async function ask(path, body) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  const options = body ? { method: "POST", headers, body: isFile ? body : JSON.stringify(body) } : {};
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server has stopped. Run “lamella play” again, and press Reset.");
  });
  if (!response.ok) throw new Error((await response.json()).error);
  return response.headers.get("Content-Type").includes("json") ? response.json() : response.text();
}
