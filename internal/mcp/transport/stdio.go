package transport

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"

	"github.com/toolvigil/toolvigil/internal/base/subprocess"
)

// An ExitError says that a server's standard output has ended.
type ExitError struct {
	// State is nil if the process is still running.
	State *os.ProcessState
}

func (e ExitError) Error() string {
	if e.State == nil {
		return "it closed its output"
	}
	return "it ended unexpectedly (" + e.State.String() + ")"
}

// stdioConn is the connection to a server that speaks on its standard streams.
type stdioConn struct{ *subprocess.Server }

// Start runs a server, and gives h each line of its output. The error at Disconnect is an ExitError or a SizeError.
func Start(cmd *exec.Cmd, h Handler, maxBytes int) (Conn, error) {
	server, err := subprocess.Start(cmd)
	if err != nil {
		return nil, err
	}
	go func() {
		defer server.Stdout.Close()
		err := ReadLines(server.Stdout, maxBytes, h.Receive)
		if !errors.Is(err, SizeError(maxBytes)) {
			err = ExitError{server.Ending(2 * subprocess.Grace)}
		}
		h.Disconnect(err)
	}()
	return stdioConn{server}, nil
}

// Send ignores a failed write. It means that the server has gone, which the goroutine that reads reports with the exit status.
func (c stdioConn) Send(message []byte) { _ = WriteLine(c.Stdin, message) }

func (c stdioConn) Close() { c.Stop() }

// WriteLine writes a message as one line. Line breaks within it become spaces: in JSON they are only spacing, but the
// reader would take each for the start of another message.
func WriteLine(w io.Writer, message []byte) error {
	text := append(append(make([]byte, 0, len(message)+1), message...), '\n')
	for _, c := range []byte("\r\n") {
		rest := text[:len(message)]
		for i := bytes.IndexByte(rest, c); i >= 0; i = bytes.IndexByte(rest, c) {
			rest[i], rest = ' ', rest[i:]
		}
	}
	_, err := w.Write(text)
	return err
}

// ReadLines gives each line that is not blank to handle, which may keep it. It stops at a line of more than maxBytes.
func ReadLines(r io.Reader, maxBytes int, handle func([]byte)) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxBytes)
	for lines.Scan() {
		if text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff"))); len(text) > 0 {
			handle(bytes.Clone(text))
		}
	}
	return sizeError(lines.Err(), maxBytes)
}
