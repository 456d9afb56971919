import { login, logOut } from './api/login';
import type { User } from './api/types';
import { CatalogList } from './catalogs/CatalogList';
import { CatalogPage } from './catalogs/CatalogPage';
import { FormPage } from './catalogs/form/FormPage';
import { LoginPage } from './LoginPage';
import { links, route, type Route } from './route';
import { useStore } from './store';
import { Button } from './ui/Button';
import { Loading } from './ui/Placeholder';
import { Workbench } from './workbench/Workbench';

export function App() {
  const { user, isResuming, problem } = useStore(login);
  if (user) return <Console key={user.name} user={user} />;
  return isResuming ? <Loading label="Logging in" /> : <LoginPage problem={problem} />;
}

function Console({ user }: { user: User }) {
  const wanted = useStore(route);
  const shown: Route = user.is_admin ? wanted : { page: 'workbench' };
  const inWorkbench = shown.page === 'workbench';
  return (
    <>
      <header class="top-bar">
        <span class="brand">
          <img src="/icon.svg" alt="" />
          Lakemoor
        </span>
        <nav aria-label="Pages">
          <a href={links.workbench} aria-current={inWorkbench ? 'page' : undefined}>
            Workbench
          </a>
          {user.is_admin && (
            <a href={links.catalogs} aria-current={inWorkbench ? undefined : 'page'}>
              Catalogs
            </a>
          )}
        </nav>
        <span class="muted clipped">{user.name}</span>
        <Button look="quiet" onClick={() => void logOut()}>
          Log out
        </Button>
      </header>
      {/* It stays mounted, so that its text, result and running statement outlast a visit to another page. */}
      <Workbench user={user.name} isShown={inWorkbench} />
      {shown.page === 'catalogs' && <CatalogList />}
      {shown.page === 'catalog' && <CatalogPage key={shown.id} id={shown.id} />}
      {shown.page === 'create' && <FormPage />}
      {shown.page === 'edit' && <FormPage key={shown.id} id={shown.id} />}
    </>
  );
}
