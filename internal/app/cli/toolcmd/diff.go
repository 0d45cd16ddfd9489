package toolcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

type diff struct {
	sources                        sourceFlags
	files                          files
	format                         format
	against, artifact, environment string
}

func diffCommand() *cobra.Command {
	c := &diff{}
	cmd := &cobra.Command{
		Use:   "diff " + sourceUsage,
		Short: "Compare tool definitions with the approved ones",
		Long: `Compare saved lists or live servers with the lock, and explain each change, gravest first.

The exit status is 1 if anything differs, a removed tool included.`,
		Example: `  toolvigil diff --mcp-config .mcp.json
  toolvigil diff --server files -- ./files-server /srv
  toolvigil diff --against old.json new.json`,
		RunE: c.run,
	}
	c.sources.bind(cmd)
	c.files.bind(cmd)
	c.format.bind(cmd, formatText, formatJSON)
	bindArtifact(cmd, &c.artifact)
	cmd.Flags().StringVar(&c.against, "against", "", "compare with the saved list in this `FILE` instead of a lock")
	cmd.Flags().StringVar(&c.environment, "environment", "", "fail unless the lock applies in the environment of this `NAME`")
	cmd.MarkFlagsMutuallyExclusive("against", "lock")
	return cmd
}

func (c *diff) run(cmd *cobra.Command, args []string) error {
	lock, path, err := c.approved(cmd)
	if errors.Is(err, fs.ErrNotExist) && c.files.lock == "" && len(args) == 2 && cmd.ArgsLenAtDash() < 0 {
		note(cmd, "There is no %s, so comparing the second file with the first.", path)
		c.against, args = args[0], args[1:]
		lock, path, err = c.approved(cmd)
	}
	if err != nil {
		return err
	}
	sources, err := c.sources.readAll(cmd, args)
	if err != nil {
		return err
	}
	if c.against != "" && len(sources) > 1 {
		return errors.New("--against compares one server: give one, or choose it with --server")
	}
	names := slices.Sorted(maps.Keys(lock.Servers))
	if len(names) == 1 && len(sources) == 1 && (c.against != "" || !sources[0].named) {
		sources[0].server = names[0]
	}
	if err := matchServers(cmd, lock, sources); err != nil {
		return err
	}
	servers, err := lockEntries(cmd, lock, sources, c.artifact)
	if err != nil {
		return err
	}

	report := diffReport{}
	for _, s := range sources {
		report.Drift = append(report.Drift, catalogue.DiffServer(s.server, lock.Servers[s.server], servers[s.server])...)
		report.Tools += len(servers[s.server].Tools)
	}
	unseen := slices.DeleteFunc(names, func(name string) bool { return servers[name] != nil })
	// A server counts as removed only if a client's whole configuration was read, since any other input names just some servers.
	if c.sources.config != "" && c.sources.server == "" {
		for _, name := range unseen {
			report.Drift = append(report.Drift, catalogue.DiffServer(name, lock.Servers[name], nil)...)
		}
	} else if len(unseen) > 0 {
		note(cmd, "In the lock but not compared: %s.", strings.Join(unseen, ", "))
	}
	catalogue.SortDrifts(report.Drift)
	report.Drifted = len(report.Drift) > 0
	return c.print(&printer{w: cmd.OutOrStdout()}, report, path)
}

// approved returns the lock to compare with. For --against, it makes one from that saved list.
func (c *diff) approved(cmd *cobra.Command) (lock *catalogue.Lock, path string, err error) {
	if c.against != "" {
		s := readSaved(cmd, c.against)
		lock = catalogue.NewLock("")
		if s.err == nil {
			lock.Servers[cmp.Or(c.sources.server, s.server)], s.err = catalogue.NewServer(s.list, catalogue.Origin{})
		}
		return lock, fileLabel(c.against), joinErrors([]error{s.failure()})
	}
	if _, path, err = c.files.load(); err != nil {
		return nil, "", joinErrors([]error{err})
	}
	lock, err = catalogue.LoadLock(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w: make one with toolvigil pin, or compare two lists with --against", err)
	} else if err == nil && !lock.Governs(c.environment) {
		err = checkEnvironment(lock, path, c.environment)
	}
	return lock, path, err
}

// diffReport is the JSON of diff.
type diffReport struct {
	Drifted bool `json:"drifted"`
	// Tools counts the tools that were seen.
	Tools int               `json:"tools"`
	Drift []catalogue.Drift `json:"drift"`
}

func (c *diff) print(out *printer, report diffReport, path string) error {
	switch {
	case c.format.name == formatJSON:
		out.json(report, indented)
	case report.Drifted:
		for _, drift := range report.Drift {
			printDrift(out, drift)
		}
		out.line("Drift from %s: %s.", path, summarise(report.Drift))
	default:
		out.line("No drift from %s in %s.", path, english.Plural(report.Tools, "tool", ""))
	}
	if out.err == nil && report.Drifted {
		return ErrFindings
	}
	return out.err
}

func printDrift(out *printer, drift catalogue.Drift) {
	out.line("%s  %s", driftName(drift), drift.Status)
	if drift.Name != "" && drift.Digest != "" {
		out.line("  digest    %s", drift.Digest)
	}
	for _, change := range drift.Changes {
		out.line("  %-8s  %s", change.Severity, change.Summary)
		for _, line := range change.Detail {
			out.line("              %s", line)
		}
	}
	out.line("")
}

func driftName(drift catalogue.Drift) string {
	if drift.Name == "" {
		return "server " + drift.Server
	}
	return drift.String()
}

// summarise counts drifts, as in "1 tool added, 2 tools changed".
func summarise(drifts []catalogue.Drift) string {
	var parts []string
	for _, noun := range []string{"server", "tool"} {
		for _, status := range []catalogue.Status{catalogue.Added, catalogue.Changed, catalogue.Removed} {
			n := 0
			for _, drift := range drifts {
				if drift.Status == status && (drift.Name == "") == (noun == "server") {
					n++
				}
			}
			if n > 0 {
				parts = append(parts, english.Plural(n, noun, "")+" "+string(status))
			}
		}
	}
	return strings.Join(parts, ", ")
}
