package proxy

import (
	"errors"
	"fmt"
	"io"
	"os/exec"

	"github.com/toolvigil/toolvigil/internal/base/subprocess"
)

// tailBytes is how much is kept of what a server printed that was not protocol.
const tailBytes = 4 << 10

// process is the link to a server that speaks on its standard streams.
type process struct{ *subprocess.Server }

func startProcess(u *upstream) (*process, error) {
	cmd := exec.Command(u.Command[0], u.Command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = u.Dir, u.Environ(), io.MultiWriter(&u.output, u.proxy.Stderr)
	server, err := subprocess.Start(cmd)
	if err != nil {
		return nil, fmt.Errorf("cannot start it: %w", err)
	}
	p := &process{server}
	go func() {
		defer p.Stdout.Close()
		err := readLines(p.Stdout, u.receive)
		if !errors.Is(err, errTooLong) {
			err = p.why(u)
		}
		u.die(err)
	}()
	return p, nil
}

// why says why the server's output has ended.
func (p *process) why(u *upstream) error {
	state := p.Ending(2 * subprocess.Grace)
	if state == nil {
		return errors.New("it closed its output")
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if state.Success() && u.spoke && len(u.pending) == 0 {
		return errFinished
	}
	return fmt.Errorf("it ended unexpectedly (%s)", state)
}

// send ignores a failure: the server has gone, which its reader explains better.
func (p *process) send(m *message) { _, _ = p.Stdin.Write(line(m.raw)) }

func (p *process) close() { p.Stop() }
