// Package subprocess runs other programs, such as MCP servers, and makes sure
// that neither they nor their children are left running afterwards.
package subprocess

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// Grace is how long Stop waits for a server to exit after closing its input, and again after SIGTERM.
const Grace = 700 * time.Millisecond

// A Server is a child process that communicates over its standard input and output.
type Server struct {
	Stdin io.WriteCloser
	// Stdout must be closed by the caller. It can still be read after the program has ended.
	Stdout io.ReadCloser

	cmd      *exec.Cmd
	exited   chan struct{}
	stopping sync.Once
}

// Start starts a command whose standard input and output are not set.
func Start(cmd *exec.Cmd) (*Server, error) {
	// cmd.StdoutPipe will not do, because Wait would close it before all the output was read.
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
	release := killOnParentExit(cmd)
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

// Ending waits up to wait for the server to exit, and returns its exit state, or nil if it is still running.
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
		// SIGTERM comes first, because a client such as docker can pass it on to its container, but not SIGKILL.
		if terminate(s.cmd); s.Ending(Grace) == nil {
			Kill(s.cmd)
		}
		<-s.exited
	})
}
