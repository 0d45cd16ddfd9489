// Package toolcmd holds scan, pin and diff: the commands that check tool definitions and results without a Toolvigil server.
package toolcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/policy"
)

// ErrFindings is returned by any command that ran well and has already printed what it found, so that the program exits
// with status 1 and no further message. Any other error is printed, and exits with status 2.
var ErrFindings = errors.New("findings")

// Commands returns scan, pin and diff.
func Commands() []*cobra.Command {
	return []*cobra.Command{scanCommand(), pinCommand(), diffCommand()}
}

// The output formats.
const (
	formatText  = "text"
	formatJSON  = "json"
	formatSARIF = "sarif"
)

// format is the value of a --format flag.
type format struct {
	name    string
	allowed []string
}

func (f *format) bind(cmd *cobra.Command, allowed ...string) {
	f.name, f.allowed = formatText, allowed
	cmd.Flags().Var(f, "format", "output format: "+strings.Join(allowed, ", "))
}

func (f *format) String() string { return f.name }
func (f *format) Type() string   { return "FORMAT" }

func (f *format) Set(name string) error {
	if !slices.Contains(f.allowed, name) {
		return fmt.Errorf("use one of %s", strings.Join(f.allowed, ", "))
	}
	f.name = name
	return nil
}

// files holds the flags that name the operator's files.
type files struct {
	policy, lock string
}

func (f *files) bindPolicy(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.policy, "policy", "", "policy `FILE` (default "+policy.Name+", if it exists)")
}

func (f *files) bind(cmd *cobra.Command) {
	f.bindPolicy(cmd)
	cmd.Flags().StringVar(&f.lock, "lock", "", "lock `FILE` (default: the policy's lock, or "+catalogue.LockName+")")
}

// load returns the policy, and the path of the lock.
func (f *files) load() (*policy.Policy, string, error) {
	path := cmp.Or(f.policy, policy.Nearby())
	p, err := policy.Load(path)
	if err != nil || f.lock != "" {
		return p, f.lock, err
	}
	return p, catalogue.LockPath(path, p.Lock), nil
}

// A printer writes lines with control and invisible characters escaped, because the text may be an attacker's. It keeps the first
// write error, so that output lost to a full disk is not taken for a clean report.
type printer struct {
	w   io.Writer
	err error
}

func (p *printer) line(format string, args ...any) {
	p.write([]byte(safetext.Visible(fmt.Sprintf(format, args...))))
}

func (p *printer) json(value any, options ...json.Options) {
	text, err := json.Marshal(value, append(options, jsontext.AllowInvalidUTF8(true), json.Deterministic(true))...)
	if p.err == nil {
		p.err = err
	}
	p.write(catalogue.EscapeInvisible(text))
}

var indented = jsontext.WithIndent("  ")

func (p *printer) write(line []byte) {
	if p.err == nil {
		_, p.err = p.w.Write(append(line, '\n'))
	}
}

// note prints a remark on standard error, where it does not mix with the results.
func note(cmd *cobra.Command, format string, args ...any) {
	(&printer{w: cmd.ErrOrStderr()}).line(format, args...)
}

// joinErrors returns one error, safe to print, that quotes the first few non-nil errors, or nil if there are none.
func joinErrors(errs []error) error {
	const most = 5
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	if len(errs) == 0 {
		return nil
	}
	var texts []string
	for _, err := range errs[:min(len(errs), most)] {
		texts = append(texts, err.Error())
	}
	if len(errs) > most {
		texts = append(texts, fmt.Sprintf("and %d more", len(errs)-most))
	}
	return fmt.Errorf("%s", safetext.Visible(strings.Join(texts, "; ")))
}
