package toolcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/base/textfile"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/mcp/discover"
)

const (
	sourceUsage = "[FILE... | --url URL | --mcp-config FILE | -- COMMAND...]"
	stdinName   = "-"
	// maxStarting bounds the servers that run at once.
	maxStarting = 4
)

// source is one server's catalogue, and where it came from.
type source struct {
	// server is the name under which the lock holds it. It is a guess unless named is set, which means that the user gave it.
	server string
	named  bool
	// file is the saved list or the client's configuration, if there is one.
	file string
	// text is the content of a saved list, and line is its line number in a --jsonl file.
	text   []byte
	line   int
	origin catalogue.Origin

	list *catalogue.List
	err  error
}

func (s *source) String() string {
	switch {
	case s.line > 0:
		return fmt.Sprintf("%s:%d", fileLabel(s.file), s.line)
	case s.live():
		return "server " + s.server
	}
	return fileLabel(s.file)
}

func (s *source) live() bool { return s.origin.URL != "" || s.origin.Command != nil }

// failure returns the source's error with its name, or nil.
func (s *source) failure() error {
	if s.err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s, s.err)
}

func fileLabel(path string) string {
	if path == stdinName {
		return "standard input"
	}
	return path
}

// sourceFlags says where catalogues come from.
type sourceFlags struct {
	server, url, config string
	env, headers        []string
	timeout             time.Duration
}

func (f *sourceFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.server, "server", "", "the server's `NAME`; with --mcp-config, the one server to use")
	flags.StringVar(&f.url, "url", "", "ask the MCP server at this `URL`")
	flags.StringVar(&f.config, "mcp-config", "", "start or ask every server in a client's mcpServers `FILE`")
	flags.StringArrayVar(&f.env, "env", nil, "give the command a variable, as `NAME=VALUE`, or NAME to pass on yours")
	flags.StringArrayVar(&f.headers, "header", nil, "send a header to --url, as '`NAME:VALUE`'")
	flags.DurationVar(&f.timeout, "timeout", discover.DefaultTimeout, "time limit for each live server")
}

func (f *sourceFlags) check(paths, command []string) error {
	kinds := 0
	for _, given := range []bool{len(paths) > 0, len(command) > 0, f.url != "", f.config != ""} {
		if given {
			kinds++
		}
	}
	switch {
	case kinds != 1:
		return errors.New("give one kind of source: saved lists (- for standard input), --url URL, --mcp-config FILE or -- COMMAND")
	case len(f.env) > 0 && len(command) == 0:
		return errors.New("--env goes with -- COMMAND")
	case len(f.headers) > 0 && f.url == "":
		return errors.New("--header goes with --url")
	case f.server != "" && len(paths) > 1:
		return errors.New("--server names one server: give one file, with all of its pages")
	case f.timeout <= 0:
		return errors.New("--timeout must be more than zero")
	}
	return nil
}

// read returns every source, each with its list or its own error.
func (f *sourceFlags) read(cmd *cobra.Command, args []string) ([]*source, error) {
	paths, command := args, []string(nil)
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		paths, command = args[:dash], args[dash:]
	}
	if err := f.check(paths, command); err != nil {
		return nil, err
	}
	var sources []*source
	for _, path := range paths {
		s := readSaved(cmd, path)
		s.server, s.named = cmp.Or(f.server, s.server), f.server != ""
		sources = append(sources, s)
	}
	if len(paths) > 0 {
		return sources, nil
	}
	targets, err := f.targets(command)
	if err != nil {
		return nil, err
	}
	return f.listLive(cmd.Context(), targets), nil
}

// readAll is like read, but fails if any source cannot be read.
func (f *sourceFlags) readAll(cmd *cobra.Command, args []string) ([]*source, error) {
	sources, err := f.read(cmd, args)
	errs := []error{err}
	for _, s := range sources {
		errs = append(errs, s.failure())
	}
	return sources, joinErrors(errs)
}

func readSaved(cmd *cobra.Command, path string) *source {
	s := &source{file: path}
	if s.text, s.err = readFile(cmd, path, catalogue.MaxBytes); s.err != nil {
		return s
	}
	if s.list, s.err = catalogue.Parse(s.text); s.err != nil {
		if _, err := discover.ParseConfig(path, s.text); err == nil {
			s.err = errors.New("it lists servers, not tools: give it as --mcp-config to start them")
		}
		return s
	}
	// A version is dropped from the file's name, so that files@1.json and files@2.json are lists of the same server.
	stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	if at := strings.LastIndexByte(stem, '@'); at > 0 {
		stem = stem[:at]
	}
	if path == stdinName || stem == "" {
		stem = "default"
	}
	s.server = strings.ToValidUTF8(cmp.Or(s.list.Identity.Name, stem), "_")
	return s
}

// open returns a file, or standard input, as UTF-8.
func open(cmd *cobra.Command, path string) (text io.Reader, done func(), err error) {
	if path == stdinName {
		return textfile.NewReader(cmd.InOrStdin()), func() {}, nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, nil, errors.New("it is a folder: name the files in it")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, errors.Unwrap(err) // The caller names the file.
	}
	return textfile.NewReader(file), func() { file.Close() }, nil
}

func readFile(cmd *cobra.Command, path string, limit int) ([]byte, error) {
	r, done, err := open(cmd, path)
	if err != nil {
		return nil, err
	}
	defer done()
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	}
	return data, err
}

func (f *sourceFlags) targets(command []string) ([]discover.Target, error) {
	if f.config != "" {
		return f.configured()
	}
	t := discover.Target{Name: f.server, Command: command, URL: f.url, Env: map[string]string{}, Headers: map[string]string{}}
	for _, pair := range f.env {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			if value, ok = os.LookupEnv(name); !ok {
				return nil, fmt.Errorf("--env %q: that variable is not set", name)
			}
		}
		t.Env[name] = value
	}
	for _, header := range f.headers {
		name, value, ok := strings.Cut(header, ":")
		if !ok {
			return nil, errors.New("--header needs a colon, as in 'Authorization: Bearer TOKEN'")
		}
		t.Headers[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return []discover.Target{t}, nil
}

func (f *sourceFlags) configured() ([]discover.Target, error) {
	config, err := discover.LoadConfig(f.config)
	if err != nil {
		return nil, err
	}
	names := config.Names()
	if f.server != "" {
		names = []string{f.server}
	}
	targets, errs := make([]discover.Target, len(names)), make([]error, len(names))
	for i, name := range names {
		if targets[i], err = config.Target(name); err != nil {
			errs[i] = fmt.Errorf("server %s: %w", name, err)
		}
	}
	return targets, joinErrors(errs)
}

// listLive asks each server for its catalogue, a few at a time.
func (f *sourceFlags) listLive(ctx context.Context, targets []discover.Target) []*source {
	// Each server runs in its own process group and would miss a signal sent to ours, so a signal is caught here and ends them.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	sources := make([]*source, len(targets))
	slots := make(chan struct{}, maxStarting)
	var asking sync.WaitGroup
	for i, target := range targets {
		s := &source{server: target.Name, named: target.Name != "", file: f.config, origin: target.Origin()}
		sources[i] = s
		slots <- struct{}{}
		asking.Go(func() {
			defer func() { <-slots }()
			if s.list, s.err = discover.List(ctx, target, f.timeout); s.err == nil {
				s.server = cmp.Or(s.server, s.list.Identity.Name)
			}
			s.server = cmp.Or(s.server, originName(s.origin))
		})
	}
	asking.Wait()
	return sources
}

func originName(origin catalogue.Origin) string {
	if len(origin.Command) > 0 {
		return filepath.Base(origin.Command[0])
	}
	if u, err := url.Parse(origin.URL); err == nil && u.Host != "" {
		return u.Host
	}
	return origin.URL
}
