import { Store } from '../store';
import type { Problem } from './types';

export class ApiError extends Error {
  constructor(readonly problem: Problem) {
    super(problem.message);
  }
}

export function problemOf(error: unknown): Problem {
  if (error instanceof ApiError) return error.problem;
  return { kind: 'internal', message: error instanceof Error ? error.message : String(error) };
}

export interface RequestOptions {
  body?: object;
  signal?: AbortSignal;
  /** In place of the current login's. */
  authorization?: string;
}

export const AUTHORIZATION_KEY = 'authorization';

/** The server's latest refusal of the current login. */
export const refusal = new Store<Problem | undefined>(undefined);

async function readProblem(response: Response): Promise<Problem> {
  const body = (await response.json().catch(() => null)) as { error?: Partial<Problem> } | null;
  return { kind: 'internal', message: `The server answered with status ${response.status}.`, ...body?.error };
}

/** Throws an `ApiError` unless the status is one of success. */
export async function send(method: string, path: string, options: RequestOptions = {}): Promise<Response> {
  const { body, signal, authorization = sessionStorage.getItem(AUTHORIZATION_KEY) ?? '' } = options;
  const response = await fetch(`/api/v1${path}`, {
    method,
    headers: { Authorization: authorization, ...(body && { 'Content-Type': 'application/json' }) },
    body: body && JSON.stringify(body),
    credentials: 'omit',
    signal,
  }).catch(() => {
    signal?.throwIfAborted();
    throw new ApiError({
      kind: 'unreachable',
      message: 'The Lakemoor server does not answer.',
      hint: 'Check that it is running, then try again.',
    });
  });
  if (response.ok) return response;
  const problem = await readProblem(response);
  if (response.status === 401 && authorization === sessionStorage.getItem(AUTHORIZATION_KEY)) {
    if (path === '/me') refusal.set(problem);
    // A catalog that refuses its own credentials gives this status too.
    else await send('GET', '/me').catch(() => undefined);
  }
  throw new ApiError(problem);
}

export async function request<T>(method: string, path: string, options?: RequestOptions): Promise<T> {
  return (await (await send(method, path, options)).json()) as T;
}
