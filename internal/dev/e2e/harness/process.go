package harness

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is one run of the binary. It is stopped when the test ends, and its
// output is logged if the test failed.
type Process struct {
	// TempDir is the process's own TMPDIR, so that a test can check for leftover files.
	TempDir string

	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr transcript
	exited         chan struct{}
}

// transcript is output that can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (w *transcript) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.Write(p)
}

func (w *transcript) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.text.String()
}

// Start runs the binary in the background, in an empty folder.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return StartWith(t, func(*exec.Cmd) {}, args...)
}

// StartWith is Start, with a chance to change the command's environment or streams.
func StartWith(t testing.TB, adjust func(*exec.Cmd), args ...string) *Process {
	t.Helper()
	p := &Process{TempDir: t.TempDir(), t: t, cmd: exec.Command(Binary(t), args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = t.TempDir(), &p.stdout, &p.stderr
	// The developer's own settings and data folder stay out of it.
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(setting string) bool {
		return strings.HasPrefix(setting, "OTEL_") || strings.HasPrefix(setting, "TOOLVIGIL_") && !strings.HasPrefix(setting, "TOOLVIGIL_ENGINE_")
	})
	p.cmd.Env = append(p.cmd.Env, "TMPDIR="+p.TempDir, "XDG_DATA_HOME="+p.TempDir, "XDG_STATE_HOME="+t.TempDir())
	adjust(p.cmd)
	require.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // The outcome is read from ProcessState.
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Stop()
		if t.Failed() {
			t.Logf("toolvigil %s\n--- stdout\n%s\n--- stderr\n%s", strings.Join(args, " "), tail(p.Stdout()), tail(p.Stderr()))
		}
	})
	return p
}

func tail(text string) string { return text[max(0, len(text)-6000):] }

// Result is the outcome of a command.
type Result struct {
	// Code is the exit status, or -1 after a signal that was not handled.
	Code           int
	Stdout, Stderr string
	// CPU is the processor time used, the engine's included. A busy machine
	// changes it far less than it changes the time on the clock.
	CPU time.Duration
}

// Run runs a command to its end.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Start(t, args...).Wait()
}

// Stdout returns the process's standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns the process's standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT) // It prints every goroutine, and exits.
		<-p.exited
		p.t.Errorf("toolvigil %s did not end", p.cmd.Args[1])
	}
	state := p.cmd.ProcessState
	return Result{state.ExitCode(), p.Stdout(), p.Stderr(), state.UserTime() + state.SystemTime()}
}

// Await polls until the condition holds. It fails at once if the process ends first.
func (p *Process) Await(what string, condition func() bool) {
	p.t.Helper()
	for deadline := time.After(Patience); !condition(); {
		select {
		case <-p.exited:
			require.True(p.t, condition(), "toolvigil ended (%s) before %s", p.cmd.ProcessState, what)
			return
		case <-deadline:
			p.t.Fatalf("gave up waiting for %s", what)
		case <-time.After(pollInterval / 5):
		}
	}
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Kill is kill -9.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop asks the process to end, and waits for it.
func (p *Process) Stop() Result {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Pid returns the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Engine returns the process's only child, which is its embedded engine. It is sent SIGCONT when the test ends, in
// case the test stopped it.
func (p *Process) Engine() *os.Process {
	p.t.Helper()
	children, err := exec.Command("pgrep", "-P", strconv.Itoa(p.Pid())).Output()
	require.NoError(p.t, err, "there is no engine")
	pid, err := strconv.Atoi(strings.TrimSpace(string(children)))
	require.NoError(p.t, err)
	engine, err := os.FindProcess(pid)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _ = engine.Signal(syscall.SIGCONT) }) // It has usually ended.
	return engine
}

// ProcessesUsing returns the command lines that name a folder, as an engine's does.
func ProcessesUsing(t testing.TB, dir string) []string {
	t.Helper()
	list, err := exec.Command("ps", "-A", "-ww", "-o", "args=").Output()
	require.NoError(t, err)
	return slices.DeleteFunc(strings.Split(string(list), "\n"), func(line string) bool { return !strings.Contains(line, dir) })
}
