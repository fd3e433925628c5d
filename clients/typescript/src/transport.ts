// Getting a request to the server and its reply back, by the same rules for repeating as the Python client's.

import { decode, encode } from "@msgpack/msgpack";
import { ConnectionFailed, TensorpostError } from "./errors.js";
import { connectionFailed, FOREIGN_REPLY, foreignReply, invalid, refusal } from "./failures.js";
import { readReply } from "./tensors.js";

export interface ClientOptions {
  apiKey?: string;
  /** The most milliseconds for one attempt. The default is ten minutes. */
  timeout?: number;
  /** How often a call is repeated after a passing failure. The default is 8. */
  retries?: number;
  /** Stands in for the global `fetch`, to add a proxy or a certificate. */
  fetch?: typeof fetch;
}

export interface Request {
  method: string;
  path: string;
  query?: Record<string, string | undefined>;
  body?: unknown;
  /** Whether it changes something on the server, so that it must not be carried out twice. */
  stores?: boolean;
  retries?: number;
  ifMatch?: string;
  ifNoneMatch?: string;
  signal?: AbortSignal;
}

export interface Reply<T> {
  document: T;
  headers: Headers;
}

const MSGPACK = "application/msgpack";
const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS, LONGEST_RETRY_AFTER_MS] = [50, 5000, 60_000];
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class Transport {
  readonly #url: string;
  readonly #headers: Record<string, string> = { Accept: MSGPACK };
  readonly #options: ClientOptions;

  constructor(text: string | URL, options: ClientOptions) {
    const url = readUrl(String(text).trim());
    const key = options.apiKey?.trim(); // one read from a file ends in a line break
    if (key && !/^[ -~]+$/.test(key)) throw invalid("a key holds only printable ASCII characters.", "apiKey");
    if (key) this.#headers.Authorization = `Bearer ${key}`;
    this.#url = url.origin + url.pathname.replace(/\/+$/, "");
    this.#options = options;
  }

  /** A call that stores is repeated only where it is certain that it stored nothing. */
  async send<T>(request: Request): Promise<Reply<T>> {
    const { retries = this.#options.retries ?? 8, stores, signal } = request;
    const [url, init] = this.#prepare(request); // before any wait, so that the caller may refill its arrays at once
    for (let attempt = 0; ; attempt++) {
      let retryAfter: string | null = null;
      try {
        const { response, body } = await this.#exchange(url, init, signal);
        if (response.ok) return { document: readBody(response, body) as T, headers: response.headers };
        retryAfter = response.headers.get("Retry-After");
        throw refusal(response.status, body);
      } catch (error) {
        if (!(error instanceof TensorpostError && (hadNoEffect(error) || mayPass(error)))) throw error;
        if (stores && !hadNoEffect(error)) {
          error.message += "\nIt may have changed what the server keeps, so the call was not repeated.";
          throw error;
        }
        if (attempt >= retries) throw error;
      }
      // The random part keeps clients that were refused together from coming back together.
      const pause = Math.min(FIRST_PAUSE_MS * 2 ** attempt, LONGEST_PAUSE_MS) * (0.5 + Math.random() / 2);
      await sleep(Math.min(millisecondsAsked(retryAfter), LONGEST_RETRY_AFTER_MS) + pause, signal);
    }
  }

  #prepare({ method, path, query = {}, body, ifMatch, ifNoneMatch }: Request): [string, RequestInit] {
    const url = new URL(this.#url + path);
    for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, value);
    const headers = new Headers(this.#headers);
    if (ifMatch !== undefined) headers.set("If-Match", entityTag(ifMatch));
    if (ifNoneMatch !== undefined) headers.set("If-None-Match", entityTag(ifNoneMatch));
    const init: RequestInit = { method, headers, redirect: "manual" };
    if (body !== undefined) {
      headers.set("Content-Type", MSGPACK);
      init.body = encode(body, { useBigInt64: true, ignoreUndefined: true }) as Uint8Array<ArrayBuffer>;
    }
    return [url.href, init];
  }

  async #exchange(url: string, init: RequestInit, callers: AbortSignal | undefined) {
    const { fetch = globalThis.fetch, timeout = 600_000 } = this.#options;
    const stop = new AbortController();
    const expire = () => stop.abort(new DOMException(`after ${timeout} ms`, "TimeoutError"));
    const timer = setTimeout(expire, Math.min(timeout, LONGEST_TIMER_MS));
    try {
      const response = await fetch(url, { ...init, signal: AbortSignal.any([stop.signal, callers ?? stop.signal]) });
      return { response, body: new Uint8Array(await response.arrayBuffer()) };
    } catch (error) {
      callers?.throwIfAborted();
      throw connectionFailed(this.#url, stop.signal.reason ?? error);
    } finally {
      clearTimeout(timer);
    }
  }
}

/** In a page, a URL that starts with a slash is on the page's own host. */
function readUrl(text: string): URL {
  const base = text.startsWith("/") ? globalThis.location?.href : undefined;
  const whole = /^\/|:\/\//.test(text) ? text : `http://${text}`;
  const url = URL.canParse(whole, base) ? new URL(whole, base) : undefined;
  if (text.includes("@") && !url?.pathname.includes("@")) {
    throw invalid("`fetch` takes no password in a URL. Pass the server's key as `apiKey`.", "url");
  }
  if (!url || !/^https?:$/.test(url.protocol) || url.search) {
    throw invalid(`expected a URL such as http://127.0.0.1:8000, but got ${JSON.stringify(text)}.`, "url");
  }
  return url;
}

function readBody(response: Response, body: Uint8Array): unknown {
  if (response.status === 204) return undefined;
  try {
    const document = decode(body, { useBigInt64: true });
    if (typeof document === "object" && document !== null) return readReply(document);
  } catch {}
  throw foreignReply(response.status, body);
}

function entityTag(version: string): string {
  return version === "*" || version.endsWith('"') ? version : `"${version}"`;
}

/** A proxy's 503 proves nothing, since it may have passed the call on. Its 429 says that it did not. */
function hadNoEffect({ status, code }: TensorpostError): boolean {
  return status === 429 || (status === 503 && ["not_connected", "overloaded", "shutting_down"].includes(code));
}

/** Proxies differ in the status by which they report a replica that died. */
function mayPass(error: TensorpostError): boolean {
  if (error instanceof ConnectionFailed) return error.code === "connection_lost";
  return [502, 503, 504].includes(error.status) || (error.status === 500 && error.code === FOREIGN_REPLY);
}

function millisecondsAsked(retryAfter: string | null): number {
  if (!retryAfter) return 0;
  return /^\d+$/.test(retryAfter) ? 1000 * Number(retryAfter) : Math.max(Date.parse(retryAfter) - Date.now() || 0, 0);
}

/** An abort ends it early, and the attempt that follows reports that. */
function sleep(milliseconds: number, signal: AbortSignal | undefined): Promise<void> {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener("abort", wake);
  });
}
