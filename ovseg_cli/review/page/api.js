import { state } from "./state.js";

/** The server is gone or has crashed, so the request may or may not have been applied. */
export class NoResultError extends Error {}

function reportDisconnection() {
  state.isDisconnected = true;
  throw new NoResultError("The server does not respond.");
}

async function sendRequest(path, options, bodyType) {
  const response = await fetch(`api/${path}`, options).catch(reportDisconnection);
  // A restarted server on the same port has another secret, so it knows none of this page's paths.
  if (response.status === 404) reportDisconnection();
  state.isDisconnected = false;
  if (response.ok) return response[bodyType]().catch(reportDisconnection);
  if (response.status >= 500)
    throw new NoResultError("The server failed; its terminal has the details.");
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new Error(error);
}

export const getJson = (path, query = {}) =>
  sendRequest(`${path}?${new URLSearchParams(query)}`, {}, "json");

export const getBlob = (path, query) =>
  sendRequest(`${path}?${new URLSearchParams(query)}`, {}, "blob");

export function postJson(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return sendRequest(path, { method: "POST", headers, body: JSON.stringify(body) }, "json");
}
