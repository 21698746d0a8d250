// A FHIR server: Medplum's router and validator, over its store in memory.
globalThis.WebSocket ??= class {}; // its client, which is not used here, needs Node 22
const { getStatus, indexSearchParameterBundle, indexStructureDefinitionBundle, validateResource } = require("@medplum/core");
const { readJson } = require("@medplum/definitions");
const { FhirRouter, MemoryRepository } = require("@medplum/fhir-router");
const { json } = require("stream/consumers");

for (const name of ["types", "resources"]) indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${name}.json`));
indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const [router, repository] = [new FhirRouter(), new MemoryRepository()];

require("http").createServer(async (request, response) => {
  try {
    const body = request.method === "POST" ? await json(request) : undefined;
    if (body) for (const resource of [body, ...body.entry.map((entry) => entry.resource)]) validateResource(resource);
    const call = { method: request.method, url: request.url, pathname: "", params: {}, query: {}, body, config: { transactions: true } };
    const [outcome, resource] = await router.handleRequest(call, repository);
    response.writeHead(getStatus(outcome)).end(JSON.stringify(resource ?? outcome));
  } catch (error) {
    response.writeHead(400).end(String(error));
  }
}).listen(JSON.parse(process.argv[2]).port, "127.0.0.1");
