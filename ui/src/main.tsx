import { QueryClientProvider } from '@tanstack/react-query';
import { createRoot } from 'react-dom/client';
import { Router } from 'wouter';
import { client } from './api/client';
import { isShared, signInFromLink } from './api/session';
import { App } from './app/App';
import { applyTheme } from './app/theme';
import { keepMomentInAddress, withMoment } from './past/address';
import { withScope } from './session/address';
import { Gate } from './session/Gate';
import { enter } from './session/state';
import './styles/index.css';

applyTheme();
keepMomentInAddress();
if (isShared) void enter();
// A link that is pasted into an open tab changes only the fragment.
addEventListener('hashchange', () => void signInFromLink().then((signedIn) => signedIn && void client.invalidateQueries()));

void signInFromLink().then(() =>
  createRoot(document.getElementById('root')!).render(
    <QueryClientProvider client={client}>
      <Router hrefs={(href) => withScope(withMoment(href))}>
        <Gate>
          <App />
        </Gate>
      </Router>
    </QueryClientProvider>,
  ),
);
