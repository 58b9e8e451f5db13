/** The gateway's HTTP API. Addresses are relative, so the UI also works below a proxy's path. */

import type { GatewayService } from "protos/gateway";
import type { GpuService } from "protos/gpu";
import type { HeapService } from "protos/heap";
import type { TraceService } from "protos/trace";

type Routes<Prefix extends string, Service> = {
  [Name in keyof Service & string as `${Prefix}/${Name}`]: Service[Name];
};
type Api = Routes<"gateway", GatewayService> &
  Routes<"gpu", GpuService> &
  Routes<"heap", HeapService> &
  Routes<"trace", TraceService>;

/** Such as "trace/GetRun". */
export type Method = keyof Api;
export type Answer<M extends Method> = Api[M]["response"];

/** The names of a message's fields, and as "outer.inner" those of the messages in it. */
type Fields<T> = {
  [Name in keyof T & string]: null extends T[Name]
    ? `${Name}.${keyof NonNullable<T[Name]> & string}`
    : Name;
}[keyof T & string];
type Value = string | number | boolean | undefined;
/** A request's fields, and `instance` for the address of the one replica to ask. */
export type Query<M extends Method> = {
  [Name in Fields<Api[M]["request"]> | "instance"]?: Value | Value[];
};

type Message = Record<string, unknown>;

export class ApiError extends Error {
  constructor(
    readonly status: string,
    message: string,
  ) {
    super(message);
  }
}

/** A message in which the named fields are not null. */
export type With<T, Name extends keyof T> = T & { [Field in Name]: NonNullable<T[Field]> };

/** Any field that holds a message may be null. This throws if one that a view needs is. */
export function requireFields<T, Name extends keyof T & string>(
  message: T,
  ...names: Name[]
): With<T, Name> {
  for (const name of names)
    if (!message[name]) throw new ApiError("INTERNAL", `The answer has no ${name}.`);
  return message as With<T, Name>;
}

/** Fields that are empty or undefined are left out. */
export function apiUrl<M extends Method>(method: M, query: Query<M> = {}): string {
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

/** The whole answer, of however many pages, to a method that sends at least one. */
export function get<M extends Method>(
  method: M,
  query: Query<M>,
  signal: AbortSignal,
): Promise<Answer<M>> {
  return getJson(apiUrl(method, query), signal) as Promise<Answer<M>>;
}

/** The same for a stream that may have no page, and so no field. */
export function getOrEmpty<M extends Method>(
  method: M,
  query: Query<M>,
  signal: AbortSignal,
): Promise<Partial<Answer<M>>> {
  return get(method, query, signal);
}

/** For an exported file, whose form the protos do not describe. */
export async function getJson(url: string, signal: AbortSignal): Promise<unknown> {
  let response, text;
  try {
    response = await fetch(url, { signal });
    text = await response.text();
  } catch {
    signal.throwIfAborted();
    throw new ApiError("UNAVAILABLE", "The gateway does not answer.");
  }
  const type = response.headers.get("Content-Type") ?? "";
  // Any other is a proxy's own page.
  if (!/json|octet-stream/.test(type))
    throw new ApiError("UNAVAILABLE", `The answer was ${response.status} ${response.statusText}.`);
  if (!type.includes("ndjson")) return parse(text);
  const pages = text.split("\n").filter(Boolean).map(parse);
  return pages.length ? pages.reduce(merge) : {};
}

/**
 * Hands over each message of a stream, or undefined while it is broken, and opens it again. A hidden
 * tab lets go of it, since a browser allows each site only six connections.
 */
export function watch<M extends Method>(
  method: M,
  signal: AbortSignal,
  take: (message: Answer<M> | undefined) => void,
): void {
  let source: EventSource | undefined;
  let retry: number | undefined;
  const reopen = () => {
    source?.close();
    clearTimeout(retry);
    if (signal.aborted || (document.hidden && source)) return;
    source = new EventSource(apiUrl(method));
    source.onmessage = (event: MessageEvent<string>) => take(JSON.parse(event.data) as Answer<M>);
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
