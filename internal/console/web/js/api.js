// Requests to the node that served the page.

const patience = 8000;
const interval = 1000;

/** A request that failed. Its code is the API's, or "unreachable". */
export class Failure extends Error {
  constructor(code, message, command) {
    super(message);
    this.code = code;
    this.command = command;
  }

  /** Whether the same request may succeed later with nothing changed. */
  get passing() {
    return this.code !== 'not_found' && !this.final;
  }

  /** Whether asking again is pointless. A denial would also be logged each time. */
  get final() {
    return ['invalid', 'unauthenticated', 'forbidden'].includes(this.code);
  }
}

/** Returns a query string of the values that are set. */
export function queryOf(params) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value != null && value !== '')));
  return query && '?' + query;
}

export async function get(path, params, signal) {
  let response, body;
  try {
    // fetch refuses an address that inherits a name and password from the page's.
    response = await fetch(new URL(`api/v1/${path}${queryOf(params)}`, location.origin + location.pathname), { signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]) });
    body = await response.json();
  } catch {
    signal.throwIfAborted();
    throw new Failure('unreachable', response?.ok === false ? `The answer was HTTP ${response.status}.` : 'The node does not answer.');
  }
  if (!response.ok) throw new Failure(body.error?.code, body.error?.message ?? `The answer was HTTP ${response.status}.`, body.error?.command);
  return body;
}

/** Who is signed in. The name is null on a node without --auth, and until identify has its answer. */
export const user = { name: null };

export function identify(changed) {
  const feed = new Feed(() => {
    if (!feed.data) return;
    feed.stop();
    user.name = feed.data.name;
    changed();
  });
  feed.start('user', {}, true);
}

/** Waits for a time, and then until the page is visible: nobody needs what a hidden tab would fetch. */
export async function rest(signal, millis = interval) {
  do {
    await new Promise((resolve) => setTimeout(resolve, millis));
    signal.throwIfAborted();
  } while (document.hidden);
}

/** Runs a job that an abort may end. */
export function run(job) {
  job().catch((error) => {
    if (error.name !== 'AbortError') throw error;
  });
}

/** Feed keeps the latest answer to one request, and asks again a second after each. */
export class Feed {
  data = null;
  failure = null;
  received = 0;
  #abort;

  constructor(changed) {
    this.changed = changed;
  }

  /** The data of an earlier request stays until this one is answered. */
  start(path, params, repeat) {
    this.stop();
    const { signal } = (this.#abort = new AbortController());
    run(async () => {
      for (;;) {
        try {
          this.data = await get(path, params, signal);
          this.failure = null;
          this.received = Date.now();
        } catch (error) {
          if (!(error instanceof Failure)) throw error;
          this.failure = error;
          if (error.code === 'unauthenticated') user.name = null;
        }
        this.changed();
        if (!repeat || this.failure?.final) return;
        await rest(signal);
      }
    });
  }

  stop() {
    this.#abort?.abort();
  }
}
