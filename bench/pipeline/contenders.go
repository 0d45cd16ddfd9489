package main

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/toolvigil/toolvigil/collector"
)

// A contender is one of the pipelines that are compared.
type contender struct {
	name string
	// pkg is the command to build.
	pkg string
	// setUp returns the collector's configuration, and its arguments other than --config.
	setUp func(endpoints) (config string, args []string)
	// stored is the query that counts the spans which it has fully stored. It is empty for a pipeline that stores none.
	stored string
	// probe is the path of its readiness probe, if it has one.
	probe string
	// peer names the contender that it is compared with.
	peer string
}

// endpoints holds a contender's folder, the DSN of its ClickHouse, and the addresses that it listens on.
type endpoints struct{ dir, dsn, otlp, grpc, api string }

const (
	stockCommand     = "github.com/toolvigil/toolvigil/bench/cmd/stock"
	toolvigilCommand = "github.com/toolvigil/toolvigil/cmd/toolvigil"
	database         = "bench"

	stockRows = "SELECT count() FROM bench.otel_traces"
	// A span reaches tool_minutes last, after it has been assembled into a task and seen by the detectors.
	toolvigilRows = "SELECT toUInt64(sum(invocations)) FROM bench.tool_minutes"
)

var contenders = []contender{
	{name: "floor", pkg: stockCommand, setUp: noExporter},
	{name: "stock-memory", pkg: stockCommand, setUp: stock(false), stored: stockRows},
	{name: "toolvigil-memory", pkg: toolvigilCommand, setUp: toolvigil(false, "--fsync=false"), stored: toolvigilRows, probe: "/readyz",
		peer: "stock-memory"},
	{name: "stock-persistent", pkg: stockCommand, setUp: stock(true), stored: stockRows},
	{name: "toolvigil-persistent", pkg: toolvigilCommand, setUp: toolvigil(true, "--fsync=false"), stored: toolvigilRows, probe: "/readyz",
		peer: "stock-persistent"},
	{name: "toolvigil-fsync", pkg: toolvigilCommand, setUp: toolvigil(true), stored: toolvigilRows, probe: "/readyz"},
}

func stockConfig(at endpoints, exporter, settings, extensions string) string {
	return fmt.Sprintf(`
receivers: {otlp: {protocols: {http: {endpoint: %q}}}}
exporters: {%s: {%s}}
extensions: {file_storage: {directory: %q, create_directory: true}}
service:
  extensions: [%s]
  pipelines: {traces: {receivers: [otlp], exporters: [%[2]s]}}
  telemetry: {logs: {level: fatal}, metrics: {level: none}}
`, at.otlp, exporter, settings, filepath.Join(at.dir, "queue"), extensions)
}

func noExporter(at endpoints) (string, []string) { return stockConfig(at, "nop", "", ""), nil }

// stock is set up as its own manual advises, with batches of 20,000 spans. It
// waits when its queue is full, so it spends nothing on requests that it refuses.
func stock(persistent bool) func(endpoints) (string, []string) {
	return func(at endpoints) (string, []string) {
		queue := "sizer: items, queue_size: 200000, block_on_overflow: true, batch: {min_size: 20000, flush_timeout: 1s}"
		extensions := ""
		if persistent {
			queue, extensions = queue+", storage: file_storage", "file_storage"
		}
		settings := fmt.Sprintf("endpoint: %q, database: %s, async_insert: false, timeout: 1m, sending_queue: {%s}", at.dsn, database, queue)
		return stockConfig(at, "clickhouse", settings, extensions), nil
	}
}

var traceMemory = flag.Uint("trace-memory", 48, "Toolvigil's trace_memory_mib")

// toolvigil runs the shipped configuration, detection included, and by default changes only where the queue is
// kept. The stock pipeline does not sync to disk, so the contenders compared with it pass --fsync=false.
func toolvigil(persistent bool, flags ...string) func(endpoints) (string, []string) {
	return func(at endpoints) (string, []string) {
		config := strings.Replace(collector.DefaultConfig(), "trace_memory_mib: 48", fmt.Sprint("trace_memory_mib: ", *traceMemory), 1)
		if !persistent {
			config = strings.NewReplacer(
				"storage: toolvigil_queue", "block_on_overflow: true\n      wait_for_result: false",
				"queue_size: 1073741824", "queue_size: 16777216",
			).Replace(config)
		}
		return config, append([]string{"serve", "--data-dir", at.dir, "--clickhouse", at.dsn + "/" + database,
			"--otlp-http", at.otlp, "--otlp-grpc", at.grpc, "--listen", at.api}, flags...)
	}
}
