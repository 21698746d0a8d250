// An OpenID provider: the npm package oidc-provider. Its own development pages take any password.
const { readFileSync } = require("fs");
const { pathToFileURL } = require("url");
const { port, callback, accounts } = JSON.parse(process.argv[2]);

import(pathToFileURL(require.resolve("oidc-provider"))).then(({ default: Provider }) => {
  const provider = new Provider(`http://127.0.0.1:${port}`, {
    clients: [{ client_id: "voxscreen", client_secret: "secret", redirect_uris: [callback] }],
    pkce: { required: () => true },
    claims: { openid: ["sub"], profile: ["preferred_username", "clinic", "role", "access"] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...JSON.parse(readFileSync(accounts))[sub] }) }),
  });
  provider.listen(port, "127.0.0.1");
});
