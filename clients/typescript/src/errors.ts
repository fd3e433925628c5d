/** Base of every error. `message` is for people, `code` is for programs, and `field` is the part at fault. */
export class TensorpostError extends Error {
  override name = "TensorpostError";
  readonly status: number;
  readonly code: string;
  readonly field: string | undefined;

  constructor(message: string, about: { status: number; code: string; field?: string; cause?: unknown }) {
    super(message, about);
    this.status = about.status;
    this.code = about.code;
    this.field = about.field;
  }
}

/** 400: the body did not parse. */
export class MalformedBody extends TensorpostError {
  override name = "MalformedBody";
}

/** 401: the key is missing or wrong. */
export class Unauthorized extends TensorpostError {
  override name = "Unauthorized";
}

/** 403: another site's page made the request. */
export class Forbidden extends TensorpostError {
  override name = "Forbidden";
}

/** 404: no operator, tensor, program or state has this name. */
export class NotFound extends TensorpostError {
  override name = "NotFound";
}

/** 412: `ifMatch` or `ifNoneMatch` does not hold, and nothing was changed. */
export class PreconditionFailed extends TensorpostError {
  override name = "PreconditionFailed";
}

/** 413: a body, a result or an amount of work is past a limit. */
export class TooLarge extends TensorpostError {
  override name = "TooLarge";
}

/** 422: a dtype, shape, byte count, name, attribute or back end is wrong. */
export class InvalidRequest extends TensorpostError {
  override name = "InvalidRequest";
}

/** 503: the server is overloaded, is shutting down, or cannot reach its store. */
export class Unavailable extends TensorpostError {
  override name = "Unavailable";
}

/** 507: the store has no room, and nothing was written. */
export class StoreFull extends TensorpostError {
  override name = "StoreFull";
}

/** No reply came. `code` is `not_connected`, `connection_lost`, `timed_out` or `bad_connection`. */
export class ConnectionFailed extends Unavailable {
  override name = "ConnectionFailed";
}
