// From what went wrong to one of our errors.

import * as errors from "./errors.js";

export const FOREIGN_REPLY = "foreign_reply";

const BY_STATUS: Record<number, typeof errors.TensorpostError> = {
  400: errors.MalformedBody,
  401: errors.Unauthorized,
  403: errors.Forbidden,
  404: errors.NotFound,
  412: errors.PreconditionFailed,
  413: errors.TooLarge,
  422: errors.InvalidRequest,
  503: errors.Unavailable,
  507: errors.StoreFull,
};

/** A mistake that is found before anything is sent. */
export function invalid(detail: string, field?: string, code = "invalid_request"): errors.InvalidRequest {
  return new errors.InvalidRequest(field ? `${field}: ${detail}` : detail, { status: 422, code, field });
}

/** What a failed reply says. One that holds no problem document comes from a proxy, or from another server. */
export function refusal(status: number, body: Uint8Array): errors.TensorpostError {
  try {
    const { code, detail, field } = JSON.parse(new TextDecoder().decode(body));
    if (typeof code === "string" && typeof detail === "string") {
      return new (BY_STATUS[status] ?? errors.TensorpostError)(detail, { status, code, field });
    }
  } catch {}
  return foreignReply(status, body);
}

export function foreignReply(status: number, body: Uint8Array): errors.TensorpostError {
  const said = JSON.stringify(new TextDecoder().decode(body.subarray(0, 300)));
  const detail = `got HTTP ${status}, but not from tensorpost. Check the URL and any proxy. It said: ${said}`;
  return new (BY_STATUS[status] ?? errors.TensorpostError)(detail, { status, code: FOREIGN_REPLY });
}

interface FetchFailure extends Error {
  code?: unknown;
  syscall?: string;
  cause?: FetchFailure;
  errors?: FetchFailure[];
}

/** Node says how far a call got. A browser does not, so there the server may always have seen it. */
export function connectionFailed(url: string, thrown: unknown): errors.ConnectionFailed {
  const outer = thrown as FetchFailure;
  const cause = outer.cause?.errors?.[0] ?? outer.cause ?? outer;
  const failed = (code: string, detail: string) =>
    new errors.ConnectionFailed(`${detail} (${cause.message})`, { status: 503, code, cause: thrown });
  if (cause.syscall === "connect" || cause.syscall === "getaddrinfo" || cause.code === "UND_ERR_CONNECT_TIMEOUT") {
    return failed("not_connected", `cannot connect to ${url}. Is \`tensorpost serve\` running there?`);
  }
  if (outer.name === "TimeoutError" || /TIMEOUT$/.test(String(cause.code))) {
    return failed("timed_out", `${url} did not answer in time. Pass a longer \`timeout\` if the work needs it.`);
  }
  if (/CERT|SSL|TLS|VERIFY|^HPE_/.test(String(cause.code)) || cause.name === "HTTPParserError") {
    return failed("bad_connection", `cannot talk to ${url}. Check the scheme, the port and any certificate.`);
  }
  const hint = "document" in globalThis ? " Is it running, with this page's origin in --allow-origin?" : "";
  return failed("connection_lost", `no whole reply came from ${url}.${hint}`);
}
