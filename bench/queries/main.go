// Command queries fills a store with 30 days of a simulated fleet, asks it what
// the dashboards, the console and an investigation would, and prints how long
// each answer took. It runs from the bench folder:
//
//	go run ./queries -keep /var/tmp/fleet
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/web/api"
)

type options struct {
	invocations, runs, flood int
	only                     *regexp.Regexp
	dir                      string
	rollUp                   bool
}

func main() {
	o := options{only: regexp.MustCompile("")}
	flag.IntVar(&o.invocations, "invocations", 50_000_000, "how many tool calls a new fleet makes")
	flag.IntVar(&o.runs, "runs", 5, "how often each question is asked")
	flag.TextVar(o.only, "only", o.only, "ask only the questions whose names match this `regexp`")
	flag.StringVar(&o.dir, "keep", "", "leave the store in this `folder`, or use the one that is there")
	flag.BoolVar(&o.rollUp, "roll-up", false, "compute a kept store's rollups again")
	flag.IntVar(&o.flood, "flood", 0, "ask nothing, but write this many `spans` a second and time the rolling up")
	flag.Parse()
	if o.invocations < 100_000 || o.runs < 1 || o.flood < 0 || o.flood > 1_000_000 || o.flood > 0 && o.dir != "" || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "It takes at least 100000 invocations and one run, and no arguments. "+
			"A flood is of at most 1000000, and is not kept.")
		flag.Usage()
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o, os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out, progress io.Writer) (err error) {
	if o.dir == "" {
		if o.dir, err = os.MkdirTemp("", "toolvigil-bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(o.dir)
	}
	var s benchStore
	defer s.close()
	if err := s.open(ctx, o); err != nil {
		return err
	}
	if o.flood > 0 {
		return s.flood(ctx, out, o.flood)
	}
	if err := s.prepare(ctx, out, progress); err != nil {
		return err
	}
	// The monitor never ticks, so its clock can stand at the end of the data.
	m, err := monitor.New(ctx, s.store, monitor.Options{Now: func() time.Time { return s.End }})
	if err != nil {
		return err
	}
	about, err := s.addIncidents(ctx, s.store)
	if err != nil {
		return err
	}
	questions, err := asker{api.New(api.Options{Store: s.store, Monitor: m}), s.store.Conn(), about, s.End}.questions()
	if err != nil {
		return err
	}
	questions = slices.DeleteFunc(questions, func(q *question) bool { return !o.only.MatchString(q.String()) })
	for round := range o.runs {
		fmt.Fprintf(progress, "Asking %d questions: round %d of %d\n", len(questions), round+1, o.runs)
		for _, q := range questions {
			// The engine would remember which rows the last round's filters passed.
			if err := s.store.Conn().Exec(ctx, "SYSTEM DROP QUERY CONDITION CACHE"); err != nil {
				return err
			}
			c, err := s.measure(func() error {
				err := q.ask(ctx)
				if errors.Is(err, errGaveUp) {
					fmt.Fprintf(out, "%s: %v, so its time is too low\n", q, err)
					return nil
				}
				return err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", q, err)
			}
			q.costs = append(q.costs, c)
		}
	}
	return report(out, questions)
}

// prepare fills the store and rolls it up, and says what it holds.
func (s *benchStore) prepare(ctx context.Context, out, progress io.Writer) error {
	if err := s.fill(ctx, s.store, progress); err != nil {
		return err
	}
	if err := s.settle(ctx); err != nil {
		return err
	}
	var invocations, spans uint64
	err := s.store.Conn().QueryRow(ctx, "SELECT sum(invocations), sum(1 + invocations + model_call_count) FROM tasks").Scan(&invocations,
		&spans)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%d invocations in %d tasks, which stand for %d spans\n", invocations, s.Tasks, spans)
	if !s.RolledUp {
		fmt.Fprintln(progress, "Rolling up")
		c, err := s.measure(func() error {
			if err := s.store.RollUp(ctx, 0, time.Now()); err != nil {
				return err
			}
			return s.settle(ctx)
		})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "Rolling up took %.2f µs of engine CPU a span\n", float64(c.cpu.Microseconds())/float64(spans))
		s.RolledUp = true
		if err := s.save(); err != nil {
			return err
		}
	}
	return reportDisk(ctx, out, s.store.Conn(), spans)
}
