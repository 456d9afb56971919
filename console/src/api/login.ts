import { Store } from '../store';
import { AUTHORIZATION_KEY, problemOf, refusal, request } from './http';
import { endSession, forgetSession } from './session';
import type { Problem, User } from './types';

interface Login {
  user?: User;
  isResuming?: boolean;
  problem?: Problem;
}

export const login = new Store<Login>({ isResuming: true });

/** What was in the editor, so that a login that lapses does not cost it. It is never stored: it may hold credentials. */
export const editorTexts = new Map<string, string>();

function forgetLogin(problem?: Problem): void {
  sessionStorage.removeItem(AUTHORIZATION_KEY);
  forgetSession();
  login.set({ problem });
}

refusal.subscribe(forgetLogin);

async function logIn(authorization: string): Promise<void> {
  if (authorization !== sessionStorage.getItem(AUTHORIZATION_KEY)) {
    void endSession();
    if (login.value.user) forgetLogin();
  }
  try {
    const user = await request<User>('GET', '/me', { authorization });
    sessionStorage.setItem(AUTHORIZATION_KEY, authorization);
    login.set({ user });
  } catch (error) {
    login.set({ problem: problemOf(error) });
  }
}

export async function logInWithToken(token: string): Promise<void> {
  if (/^[ -~]+$/.test(token)) await logIn(`Bearer ${token}`);
  else forgetLogin({ kind: 'invalid', message: 'A token has only printable ASCII characters.' });
}

export function logInWithPassword(name: string, password: string): Promise<void> {
  const bytes = new TextEncoder().encode(`${name}:${password}`);
  return logIn(`Basic ${btoa(String.fromCharCode(...bytes))}`);
}

export async function resumeLogin(): Promise<void> {
  const authorization = sessionStorage.getItem(AUTHORIZATION_KEY);
  if (authorization) await logIn(authorization);
  else login.set({});
}

export async function logOut(): Promise<void> {
  const ended = endSession();
  editorTexts.clear();
  forgetLogin();
  await ended;
}
