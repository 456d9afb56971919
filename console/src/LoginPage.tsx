import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { logInWithPassword, logInWithToken } from './api/login';
import type { Problem } from './api/types';
import { Button } from './ui/Button';
import { ProblemCallout } from './ui/Callout';
import { Choice } from './ui/Choice';
import { TextField } from './ui/Field';
import { useAction, useTitle } from './ui/hooks';

export function LoginPage({ problem }: { problem?: Problem }) {
  const [method, setMethod] = useState<'token' | 'password'>('token');
  const [token, setToken] = useState('');
  const [name, setName] = useState('');
  const [password, setPassword] = useState('');
  const form = useRef<HTMLFormElement>(null);
  const logIn = useAction(() =>
    method === 'token' ? logInWithToken(token.trim()) : logInWithPassword(name, password),
  );
  useTitle('Log in');
  useLayoutEffect(() => form.current?.querySelector<HTMLElement>('[required]')?.focus(), []);

  return (
    <main class="login">
      <form
        ref={form}
        class="card stack"
        onSubmit={(event) => {
          event.preventDefault();
          logIn.start();
        }}
      >
        <img src="/icon.svg" alt="" />
        <h1>Log in to Lakemoor</h1>
        <Choice
          label="Log in with"
          value={method}
          onChange={setMethod}
          options={{ token: 'Token', password: 'User and password' }}
        />
        {method === 'token' ? (
          <TextField
            label="Access token"
            help="A server without users prints a link with its token when it starts."
            isSecret
            autocomplete="off"
            required
            value={token}
            onChange={setToken}
          />
        ) : (
          <>
            <TextField label="User" autocomplete="username" required value={name} onChange={setName} />
            <TextField
              label="Password"
              isSecret
              autocomplete="current-password"
              required
              value={password}
              onChange={setPassword}
            />
          </>
        )}
        {!logIn.isBusy && <ProblemCallout problem={problem} />}
        <Button look="primary" type="submit" isBusy={logIn.isBusy}>
          Log in
        </Button>
      </form>
    </main>
  );
}
