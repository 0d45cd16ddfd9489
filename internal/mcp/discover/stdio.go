package discover

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"

	"github.com/toolvigil/toolvigil/internal/base/environ"
	"github.com/toolvigil/toolvigil/internal/base/subprocess"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

// inherited are the only variables that a server gets without being given them.
// They let a program find its interpreter and its caches, and hold no secrets.
var inherited = []string{
	"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "LANG",
	"APPDATA", "LOCALAPPDATA", "PATHEXT", "SYSTEMROOT", "TEMP", "USERPROFILE",
}

// Environ returns the environment in which the target's command starts. It never
// holds a credential of Toolvigil's, with which a server could forge spans or lift a block.
func (t Target) Environ() []string {
	env := []string{}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	var given []string
	for _, name := range slices.Sorted(maps.Keys(t.Env)) {
		given = append(given, name+"="+t.Env[name])
	}
	return append(env, environ.WithoutCredentials(given)...)
}

// tailBytes is how much is kept of what a server printed that was not protocol.
const tailBytes = 16 << 10

// process is a server that speaks on its standard streams.
type process struct {
	*subprocess.Server
	lines  *bufio.Scanner
	output subprocess.Tail
	// unwatch stops the watch on the time limit.
	unwatch func() bool
}

func startProcess(ctx context.Context, target Target) (p *process, err error) {
	p = &process{output: subprocess.Tail{Limit: tailBytes}}
	cmd := exec.Command(target.Command[0], target.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = target.Dir, target.Environ(), &p.output
	if p.Server, err = subprocess.Start(cmd); err != nil {
		return nil, fmt.Errorf("cannot start the server: %w", err)
	}
	p.lines = bufio.NewScanner(p.Stdout)
	p.lines.Buffer(nil, catalogue.MaxBytes)
	p.unwatch = context.AfterFunc(ctx, func() {
		p.Stdin.Close()
		p.Stdout.Close()
	})
	return p, nil
}

func (p *process) exchange(_ context.Context, r request) (message, error) {
	// A failed write means that the server has gone, which the read explains better.
	send := func(data []byte) { _, _ = p.Stdin.Write(data) }
	send(r.encode())
	if r.ID == 0 {
		return message{}, nil
	}
	m, err := await(r, p.incoming, send, func(line []byte) { _, _ = fmt.Fprintf(&p.output, "%s\n", line) })
	if errors.Is(err, errNoAnswer) {
		if state := p.Ending(2 * subprocess.Grace); state != nil {
			err = fmt.Errorf("the server ended without an answer (%s)", state)
		}
	}
	return m, err
}

func (p *process) incoming(yield func([]byte, error) bool) {
	for p.lines.Scan() {
		if !yield(p.lines.Bytes(), nil) {
			return
		}
	}
	if err := p.lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		yield(nil, catalogue.ErrTooLarge)
	} else if err != nil {
		yield(nil, err)
	}
}

func (p *process) close() string {
	p.unwatch()
	p.Stop()
	p.Stdout.Close()
	return p.output.String()
}
