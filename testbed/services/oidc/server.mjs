// The client-credentials grant yields RS256 JWT access tokens whose audience is the client's id.
import process from 'node:process';
import Provider from 'oidc-provider';

const [host, port, clientId, clientSecret, tokenSeconds] = process.argv.slice(2);
const api = { scope: 'catalog', audience: clientId, accessTokenFormat: 'jwt' };

new Provider(`http://${host}:${port}`, {
  clients: [
    {
      client_id: clientId,
      client_secret: clientSecret,
      grant_types: ['client_credentials'],
      redirect_uris: [],
      response_types: [],
    },
  ],
  features: {
    clientCredentials: { enabled: true },
    resourceIndicators: { defaultResource: () => 'urn:testbed', getResourceServerInfo: () => api },
  },
  ttl: { ClientCredentials: Number(tokenSeconds) },
}).listen(Number(port), host);
