// Command pipeline sends the same spans through Toolvigil, through contrib's
// ClickHouse exporter and into no exporter at all, and prints what each cost.
// Each gets a fresh embedded engine with the same settings. It runs on Linux,
// from the bench folder:
//
//	go run ./pipeline
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"path/filepath"
	"regexp"
	"time"
)

type options struct {
	workload
	load
	only *regexp.Regexp
	dir  string
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.IntVar(&o.spans, "spans", 1_000_000, "how many spans to send")
	flag.StringVar(&o.shape, "shape", "plain", "plain, ids (also call and conversation ids) or content (also arguments and results)")
	flag.IntVar(&o.senders, "senders", 4, "requests under way at once")
	flag.IntVar(&o.spansPerSecond, "rate", 0, "spans a second, sent as they happen (default: the last hour's, as fast as they are taken)")
	flag.TextVar(o.only, "only", o.only, "run only the pipelines whose names match this `regexp`")
	flag.StringVar(&o.dir, "keep", "", "work in this `folder`, and leave the stores there")
	flag.Parse()
	if shapes[o.shape] == nil || o.spans < 1 || o.senders < 1 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	results, err := compare(ctx, o)
	stop()
	if err == nil {
		err = report(os.Stdout, o.spans, results)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func compare(ctx context.Context, o options) (results map[string]result, err error) {
	if o.dir == "" {
		if o.dir, err = os.MkdirTemp("", "toolvigil-bench-"); err != nil {
			return nil, err
		}
		defer os.RemoveAll(o.dir)
	}
	o.from, o.period = time.Now().Add(-time.Hour), time.Hour
	results = map[string]result{}
	for _, c := range contenders {
		if !o.only.MatchString(c.name) {
			continue
		}
		binary, dir := filepath.Join(o.dir, path.Base(c.pkg)), filepath.Join(o.dir, c.name)
		build := exec.CommandContext(ctx, "go", "build", "-o", binary, c.pkg)
		build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
		if err := build.Run(); err != nil {
			return nil, fmt.Errorf("building %s: %w", c.pkg, err)
		}
		if err := os.RemoveAll(dir); err != nil {
			return nil, err
		}
		if o.spansPerSecond > 0 {
			o.from, o.period = time.Now(), time.Duration(o.spans)*time.Second/time.Duration(o.spansPerSecond)
		}
		fmt.Fprintln(os.Stderr, "Running", c.name)
		if results[c.name], err = run(ctx, c, binary, dir, o.workload, o.load); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
	}
	if len(results) == 0 {
		return nil, fmt.Errorf("no pipeline's name matches %q; try floor, stock, toolvigil, memory, persistent or fsync", o.only)
	}
	return results, nil
}
