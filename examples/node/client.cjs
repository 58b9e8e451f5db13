/**
 * Prints a farm's statistics, and streams a run's events to count its calls. Its stubs are generated
 * from protos/ as it starts.
 *
 *     npm install --prefix /tmp/client @grpc/grpc-js @grpc/proto-loader
 *     NODE_PATH=/tmp/client/node_modules node examples/node/client.cjs 127.0.0.1:8991 latest
 */

const path = require("node:path");
const { promisify } = require("node:util");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const { kiln } = grpc.loadPackageDefinition(
  loader.loadSync(["kiln/gateway/v1/gateway.proto", "kiln/trace/v1/trace.proto"], {
    includeDirs: [path.join(__dirname, "../../protos")],
    keepCase: true,
    defaults: true,
    enums: String,
    longs: String,
  }),
);

const [address = "127.0.0.1:8991", runId = "latest"] = process.argv.slice(2);
// For TLS: grpc.credentials.createSsl()
const credentials = grpc.credentials.createInsecure();
const metadata = new grpc.Metadata();
if (process.env.KILN_TOKEN) metadata.set("authorization", `Bearer ${process.env.KILN_TOKEN}`);

async function printStatistics() {
  const gateway = new kiln.gateway.v1.GatewayService(address, credentials);
  const { overview } = await promisify(gateway.GetOverview).call(gateway, {}, metadata);
  const runs = overview.totals.trace?.run_count ?? 0;
  console.log(`hit rate ${(100 * overview.hit_rate).toFixed(1)}%, runs ${runs}`);
  for (const { service, address, health } of overview.instances)
    console.log(service, address, health);
}

/** Holds one page of events at a time, however long the run is. */
async function printCalls() {
  const trace = new kiln.trace.v1.TraceService(address, credentials);
  const symbols = [];
  const calls = new Map();
  for await (const page of trace.ReadRun({ run_id: runId }, metadata)) {
    for (const { symbol } of page.functions) symbols.push(symbol);
    for (const { kind, function_index } of page.events) {
      const symbol = symbols[function_index];
      if (kind === "EVENT_KIND_ENTER") calls.set(symbol, (calls.get(symbol) ?? 0) + 1);
    }
  }
  for (const [symbol, count] of [...calls].sort((a, b) => b[1] - a[1]).slice(0, 10))
    console.log(`${count} ${symbol}`);
}

printStatistics()
  .then(printCalls)
  .catch((error) => {
    console.error(error.details ?? error);
    process.exitCode = 1;
  });
