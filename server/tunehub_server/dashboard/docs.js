// Shows the OpenAPI description in Swagger UI, with the dashboard's token and under its prefix.

import { OWN_PAGE, get } from "./api.js";
import { poll } from "./poll.js";
import { serverAddress } from "./prose.js";
import { token } from "./token.js";

const shown = new AbortController();

async function show() {
  const spec = await get("openapi.json");
  const swagger = SwaggerUIBundle({
    spec: { ...spec, servers: [{ url: serverAddress }] },
    domNode: document.getElementById("routes"),
    validatorUrl: null,
    requestInterceptor: (request) => ({ ...request, headers: { ...request.headers, ...OWN_PAGE } }),
    onComplete: () => token && swagger.preauthorizeApiKey("token", token),
  });
  shown.abort();
}

poll(show, { every: 2000, alerts: document.querySelector(".alerts"), signal: shown.signal });
