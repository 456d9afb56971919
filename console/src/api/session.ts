// The session on the server, which owns this tab's attachments, secrets, settings and temporary tables.

import { Store } from '../store';
import { problemOf, request, send } from './http';

const SESSION_KEY = 'session';

/** The console's own statements use this alias, which keeps them out of the recent queries. */
export const OWN_ALIAS = 'lakemoor_console';

/** Stays set until the user has seen it. */
export const sessionWasLost = new Store(false);

let opening: Promise<string> | undefined;

function currentSession(): Promise<string> {
  const known = sessionStorage.getItem(SESSION_KEY);
  if (known) return Promise.resolve(known);
  if (opening) return opening;
  const attempt = request<{ session: string }>('POST', '/sql', { body: { sql: `SELECT 1 AS ${OWN_ALIAS}` } })
    .then(({ session }) => {
      // After a logout it would pass to the next user.
      if (opening === attempt) sessionStorage.setItem(SESSION_KEY, session);
      return session;
    })
    .finally(() => {
      if (opening === attempt) opening = undefined;
    });
  return (opening = attempt);
}

export function forgetSession(): void {
  opening = undefined;
  sessionStorage.removeItem(SESSION_KEY);
}

export async function endSession(): Promise<void> {
  const session = sessionStorage.getItem(SESSION_KEY);
  forgetSession();
  sessionWasLost.set(false);
  // If this fails, the session ends when it has been idle for long enough.
  if (session) await send('DELETE', `/sessions/${encodeURIComponent(session)}`).catch(() => undefined);
}

export function isSessionExpiry(error: unknown): boolean {
  const { kind, message } = problemOf(error);
  return kind === 'not_found' && message.startsWith('the session has expired');
}

/** Does not try again in a new session, where a statement's names could mean other tables. */
export async function sendInSession(path: string, body: object, signal?: AbortSignal): Promise<Response> {
  const session = await currentSession();
  try {
    return await send('POST', path, { body: { ...body, session }, signal });
  } catch (error) {
    if (isSessionExpiry(error) && session === sessionStorage.getItem(SESSION_KEY)) {
      forgetSession();
      sessionWasLost.set(true);
    }
    throw error;
  }
}

/** For requests that change nothing, and so can be sent again in a new session. */
export async function readInSession<T>(path: string, body: object, signal?: AbortSignal): Promise<T> {
  const response = await sendInSession(path, body, signal).catch((error: unknown) => {
    if (isSessionExpiry(error)) return sendInSession(path, body, signal);
    throw error;
  });
  return (await response.json()) as T;
}
