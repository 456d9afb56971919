import { render } from 'preact';
import { logInWithToken, resumeLogin } from './api/login';
import { App } from './App';
import { decoded, links } from './route';

const TOKEN_LINK = '#token=';

/** The server prints such a link. The token must not stay in the address bar. */
function logInFromLink(): boolean {
  if (!location.hash.startsWith(TOKEN_LINK)) return false;
  const token = decoded(location.hash.slice(TOKEN_LINK.length));
  history.replaceState(null, '', links.workbench);
  void logInWithToken(token);
  return true;
}

addEventListener('hashchange', logInFromLink);
if (!logInFromLink()) void resumeLogin();
render(<App />, document.getElementById('app') ?? document.body);
