/** The gateway's HTTP API. Addresses are relative, so the UI also works below a proxy's path. */

type Value = string | number | boolean | undefined;
export type Query = Record<string, Value | Value[]>;
type Message = Record<string, unknown>;

export class ApiError extends Error {
  constructor(
    readonly status: string,
    message: string,
  ) {
    super(message);
  }
}

/** `method` is such as "trace/GetRun". Fields that are empty or undefined are left out. */
export function apiUrl(method: string, query: Query = {}): string {
  const search = new URLSearchParams();
  for (const [key, values] of Object.entries(query))
    for (const value of [values].flat())
      if (value !== undefined && value !== "") search.append(key, String(value));
  return `api/v1/${method}?${search}`;
}

/** As protobuf merges: lists grow, and a field that is set replaces the one before. */
function merge(whole: Message, page: Message): Message {
  for (const [key, value] of Object.entries(page)) {
    const known = whole[key];
    if (Array.isArray(known) && Array.isArray(value)) whole[key] = known.concat(value);
    else if (value) whole[key] = value;
  }
  return whole;
}

function parse(line: string): Message {
  const message = JSON.parse(line) as Message;
  const error = message.error as { status: string; message: string } | undefined;
  if (typeof error === "object") throw new ApiError(error.status, error.message);
  return message;
}

/** The whole answer, of however many pages. */
export async function get<T>(method: string, query: Query, signal: AbortSignal): Promise<T> {
  let response, text;
  try {
    response = await fetch(apiUrl(method, query), { signal });
    text = await response.text();
  } catch {
    signal.throwIfAborted();
    throw new ApiError("UNAVAILABLE", "The gateway does not answer.");
  }
  const type = response.headers.get("Content-Type") ?? "";
  // Any other is a proxy's own page.
  if (!/json|octet-stream/.test(type))
    throw new ApiError("UNAVAILABLE", `The answer was ${response.status} ${response.statusText}.`);
  if (!type.includes("ndjson")) return parse(text) as T;
  const pages = text.split("\n").filter(Boolean).map(parse);
  return (pages.length ? pages.reduce(merge) : {}) as T;
}

/**
 * Hands over each message of a stream, or undefined while it is broken, and opens it again. A hidden
 * tab lets go of it, since a browser allows each site only six connections.
 */
export function watch<T>(
  method: string,
  signal: AbortSignal,
  take: (message: T | undefined) => void,
): void {
  let source: EventSource | undefined;
  let retry: number | undefined;
  const reopen = () => {
    source?.close();
    clearTimeout(retry);
    if (signal.aborted || (document.hidden && source)) return;
    source = new EventSource(apiUrl(method));
    source.onmessage = (event: MessageEvent<string>) => take(JSON.parse(event.data) as T);
    source.onerror = () => {
      source?.close();
      take(undefined);
      retry = setTimeout(reopen, 2000);
    };
  };
  document.addEventListener("visibilitychange", reopen, { signal });
  signal.addEventListener("abort", reopen);
  reopen();
}
