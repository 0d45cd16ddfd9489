// Package subprocess runs other people's programs, and leaves none of their
// processes behind.
package subprocess

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// Grace is how long a server has to end by itself, and again once it is told to.
const Grace = 700 * time.Millisecond

// A Server is a running program that speaks on its standard streams.
type Server struct {
	Stdin io.WriteCloser
	// Stdout is the reader's to close. It can still be read after the program has ended.
	Stdout io.ReadCloser

	cmd      *exec.Cmd
	exited   chan struct{}
	stopping sync.Once
}

// Start starts a command whose standard input and output are not set.
func Start(cmd *exec.Cmd) (*Server, error) {
	// The pipe is ours, because Wait would close StdoutPipe before it was read.
	stdout, serverEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer serverEnd.Close()
	cmd.Stdout, cmd.WaitDelay = serverEnd, Grace
	Isolate(cmd)
	s := &Server{Stdout: stdout, cmd: cmd, exited: make(chan struct{})}
	if s.Stdin, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		stdout.Close()
		return nil, err
	}
	release := watch(cmd)
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended.
		// Its children may outlive it, and hold its output open.
		Kill(cmd)
		release()
		_ = stdout.SetReadDeadline(time.Now().Add(Grace))
		close(s.exited)
	}()
	return s, nil
}

// Ending returns how the server ended, or nil if it still runs after the wait.
func (s *Server) Ending(wait time.Duration) *os.ProcessState {
	select {
	case <-s.exited:
		return s.cmd.ProcessState
	case <-time.After(wait):
		return nil
	}
}

// Stop closes the server's input, and returns once it has ended, by force if need be.
func (s *Server) Stop() {
	s.stopping.Do(func() {
		s.Stdin.Close()
		if s.Ending(Grace) != nil {
			return
		}
		// A container's client must pass this on, which it cannot do if killed.
		if terminate(s.cmd); s.Ending(Grace) == nil {
			Kill(s.cmd)
		}
		<-s.exited
	})
}
