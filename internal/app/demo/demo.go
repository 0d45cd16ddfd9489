// Package demo runs the whole product on a throwaway store, and plays a
// simulated fleet against it. It talks to the server as anybody would: OTLP in,
// and the HTTP API out.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/toolvigil/toolvigil/internal/app/server"
	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/base/listen"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// Options configure a demo.
type Options struct {
	// Alerts receives the alerts and their incidents, and Narration all other output.
	Alerts, Narration io.Writer
	// JSON writes each alert as a line of JSON.
	JSON bool
	// Finished loads the attack with the history, instead of playing it live.
	Finished bool
	// Listen is the console's address, which must be on loopback. If it is empty,
	// the console takes apiclient.DefaultAddr, or any free port if that is in use.
	Listen string
}

// Run plays the demo until the context ends or its output is closed, neither of
// which is an error. It leaves no process or file behind.
func Run(ctx context.Context, opts Options) (err error) {
	if opts.Listen != "" && !listen.Loopback(opts.Listen) {
		return errors.New("--listen must be a loopback address, such as 127.0.0.1:4390, since the demo has no tokens")
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	out := &printer{Options: opts, closed: end}
	out.say("Toolvigil demo. All traffic is simulated: no model or tool is called, and the attack is staged.")

	dir, err := os.MkdirTemp("", "toolvigil-demo-")
	if err != nil {
		return fmt.Errorf("cannot make a folder for the demo's store: %w (TMPDIR chooses where)", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	for attempt := 1; ; attempt++ {
		config, err := configure(dir, opts.Listen)
		if err != nil {
			return err
		}
		// Starting takes a moment, in which another demo may take the same port.
		const attempts = 3
		if started, err := serve(ctx, config, out); started || err == nil || attempt == attempts || !portTaken(config) {
			return err
		}
	}
}

// serve runs the server, and plays the traffic once that has started.
func serve(ctx context.Context, config server.Options, out *printer) (started bool, err error) {
	// Whichever of the server and the traffic fails first ends the other.
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var parts sync.WaitGroup
	config.Started = func(at server.Addresses) {
		started = true
		parts.Go(func() { fail(play(running, at, out)) })
	}
	parts.Go(func() { fail(server.Run(running, config)) })
	<-running.Done()
	if ctx.Err() != nil {
		out.say("\nStopping, and removing the demo's data.")
	} else {
		err = context.Cause(running)
	}
	parts.Wait()
	return started, err
}

func portTaken(config server.Options) bool {
	return slices.ContainsFunc([]string{config.Listen, config.OTLPGRPC, config.OTLPHTTP}, func(address string) bool {
		l, err := net.Listen("tcp", address)
		return err != nil || l.Close() != nil
	})
}

// configure returns the options of a server that keeps everything in dir. console is as Options.Listen.
func configure(dir, console string) (server.Options, error) {
	config := server.Options{DataDir: filepath.Join(dir, "data"), Policy: filepath.Join(dir, "toolvigil.yaml")}
	const anyPort = "127.0.0.1:0"
	// Each port is held until all are chosen, so that no two are the same. OTLP
	// avoids 4317 and 4318, where real agents may be sending.
	wanted := []string{cmp.Or(console, apiclient.DefaultAddr), anyPort, anyPort}
	for i, address := range []*string{&config.Listen, &config.OTLPGRPC, &config.OTLPHTTP} {
		l, err := net.Listen("tcp", wanted[i])
		if err != nil && i == 0 && console != "" {
			return config, fmt.Errorf("%w: choose another address with --listen", err)
		}
		if err != nil {
			l, err = net.Listen("tcp", anyPort)
		}
		if err != nil {
			return config, fmt.Errorf("the demo needs a loopback port: %w", err)
		}
		defer l.Close()
		*address = l.Addr().String()
	}
	return config, os.WriteFile(config.Policy, []byte(simulate.Policy), 0o600)
}
