package embedded

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"text/template"
	"time"

	"github.com/creack/pty"
	"go.uber.org/zap"

	"github.com/toolvigil/toolvigil/internal/base/environ"
)

//go:embed config.xml.tmpl
var configText string

var configTemplate = template.Must(template.New("config").Parse(configText))

const (
	// startTimeout allows for loading a large data folder.
	startTimeout = 2 * time.Minute
	stopTimeout  = 15 * time.Second
	pollInterval = 20 * time.Millisecond
)

// process is one run of the engine's child process.
type process struct {
	cmd  *exec.Cmd
	addr string
	log  string
	// lifeline is our end of the child's standard input. The child serves until
	// it closes, so the child never outlives us, even after kill -9.
	lifeline io.Closer
	exited   chan struct{}
}

func (e *Engine) launch(ctx context.Context) (*process, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	lock, err := e.lockFolder(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	script := "SYSTEM START LISTEN TCP;\n"
	if e.opts.ReaderPort != 0 {
		if _, err := listenable(e.opts.ReaderPort); err != nil {
			return nil, err
		}
		script = "SYSTEM START LISTEN HTTP;\n" + script
	}
	addr, err := listenable(0)
	if err != nil {
		return nil, err
	}
	config, boot := filepath.Join(e.opts.Dir, "config.xml"), filepath.Join(e.opts.Dir, "boot.sql")
	if err := errors.Join(e.writeConfig(config, addr.Port), os.WriteFile(boot, []byte(script), 0o600)); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if runningImage := "/proc/self/exe"; exists(runningImage) {
		self = runningImage // It is still there after an upgrade has replaced the file.
	}
	p := &process{addr: addr.String(), log: filepath.Join(e.opts.Dir, "engine.log"), exited: make(chan struct{})}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	lifeline, stdin, err := e.openTerminal()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	p.lifeline = lifeline
	p.cmd = &exec.Cmd{
		Path: self,
		Args: []string{childName, e.opts.Library, "clickhouse", "--config-file=" + config,
			"--path=" + filepath.Join(e.opts.Dir, "data"), "--queries-file", boot,
			"--interactive", "--disable_suggestion", "--history_file=" + filepath.Join(e.opts.Dir, "history")},
		Dir:        e.opts.Dir,
		Env:        environ.WithoutCredentials(os.Environ()),
		Stdin:      stdin,
		Stderr:     log,
		ExtraFiles: []*os.File{lock},
		// Its own process group keeps Ctrl-C from killing it before the queue has drained.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if err := p.cmd.Start(); err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	go func() {
		_ = p.cmd.Wait() // The outcome is read from ProcessState.
		close(p.exited)
	}()
	for !p.listening() {
		select {
		case <-p.exited:
			p.stop()
			return nil, p.failure()
		case <-ctx.Done():
			p.stop()
			return nil, fmt.Errorf("%w (see %s)", ctx.Err(), p.log)
		case <-time.After(pollInterval):
		}
	}
	return p, nil
}

// openTerminal returns both ends of the child's standard input. Unless it runs interactively on a terminal, this version of
// ClickHouse aborts on any error in a connection: a failed login, a malformed packet or a reset.
func (e *Engine) openTerminal() (ours, childs *os.File, err error) {
	if ours, childs, err = pty.Open(); err != nil {
		e.opts.Logger.Warn("There is no pseudo-terminal, so a broken connection can restart the embedded ClickHouse", zap.Error(err))
		childs, ours, err = os.Pipe()
	}
	return ours, childs, err
}

// lockFolder waits for an earlier engine to finish shutting down. The child
// inherits the lock, and so holds it for exactly as long as it lives.
func (e *Engine) lockFolder(ctx context.Context) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(e.opts.Dir, "engine.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil {
		select {
		case <-ctx.Done():
			return nil, errors.Join(fmt.Errorf("another engine still uses %s: %w", e.opts.Dir, ctx.Err()), lock.Close())
		case <-time.After(pollInterval):
		}
	}
	return lock, nil
}

// listenable returns a loopback address that is free now: any if port is zero.
func listenable(port int) (*net.TCPAddr, error) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return nil, err
	}
	return l.Addr().(*net.TCPAddr), l.Close()
}

func (e *Engine) writeConfig(path string, port int) error {
	hash := func(password string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(password))) }
	values := map[string]any{
		"Path": path, "Port": port, "MemoryBytes": e.opts.MemoryBytes, "Fsync": 0,
		"User": user, "PasswordHash": hash(e.password), "Reader": Reader, "Database": e.opts.ReaderDatabase,
	}
	if e.opts.Fsync {
		values["Fsync"] = 1
	}
	if e.opts.ReaderPort != 0 {
		values["ReaderPort"], values["ReaderHash"] = e.opts.ReaderPort, hash(e.opts.ReaderPassword)
	}
	var text bytes.Buffer
	if err := configTemplate.Execute(&text, values); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o600)
}

func (p *process) listening() bool {
	conn, err := net.DialTimeout("tcp", p.addr, time.Second)
	if err != nil {
		return false
	}
	_ = conn.Close() // It was only a probe.
	return true
}

// failure describes why the process ended.
func (p *process) failure() error {
	output, _ := os.ReadFile(p.log) // Without a log, only the exit status is reported.
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return fmt.Errorf("%s %s", p.cmd.ProcessState, lines[0])
}

func (p *process) stop() {
	_ = p.lifeline.Close() // It is closed already if the child has gone.
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		_ = p.cmd.Process.Kill() // ClickHouse recovers every committed row.
		<-p.exited
	}
}
