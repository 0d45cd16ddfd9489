package toolcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"os/user"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
)

type pin struct {
	sources                   sourceFlags
	files                     files
	format                    format
	artifact, environment, by string
	tool, digest, reason      string
	prune, encoded            bool
}

func pinCommand() *cobra.Command {
	c := &pin{}
	cmd := &cobra.Command{
		Use:   "pin " + sourceUsage,
		Short: "Approve tool definitions",
		Long: `Record the definitions in saved lists or on live servers in the lock, as approved.

If the scanner flags a definition, nothing is written and the exit status is 1.`,
		Example: `  toolvigil pin --mcp-config .mcp.json --environment production
  toolvigil pin --server files -- ./files-server /srv
  toolvigil pin --tool read_file --digest DIGEST --mcp-config .mcp.json`,
		RunE: c.run,
	}
	c.sources.bind(cmd)
	c.files.bind(cmd)
	c.format.bind(cmd, formatText, formatJSON)
	bindArtifact(cmd, &c.artifact)
	flags := cmd.Flags()
	flags.StringVar(&c.environment, "environment", "", "`NAME` of the environment that the lock is for (default: all)")
	flags.StringVar(&c.by, "by", "", "`NAME` of the approver (default: your user name)")
	flags.StringVar(&c.tool, "tool", "", "approve only the tool of this `NAME`, and only at --digest")
	flags.StringVar(&c.digest, "digest", "", "the `DIGEST` that was reviewed, as diff prints it")
	flags.BoolVar(&c.encoded, "encoded", false,
		"--server and --tool are percent-encoded, as the console prints them when one is not plain text")
	flags.StringVar(&c.reason, "allow-flagged", "", "approve flagged definitions too, and record this `REASON`")
	flags.BoolVar(&c.prune, "prune", false, "remove the lock's other servers")
	cmd.MarkFlagsRequiredTogether("tool", "digest")
	cmd.MarkFlagsMutuallyExclusive("tool", "prune")
	cmd.MarkFlagsMutuallyExclusive("tool", "artifact")
	return cmd
}

// pinReport is the JSON of pin.
type pinReport struct {
	Lock    string `json:"lock"`
	Written bool   `json:"written"`
	// Approved lists the changes that this command made to the lock.
	Approved []catalogue.Drift `json:"approved"`
	// Flagged lists the definitions that kept the lock from being written.
	Flagged []*verdict `json:"flagged"`
}

func (c *pin) run(cmd *cobra.Command, args []string) error {
	if err := c.check(cmd); err != nil {
		return err
	}
	p, path, err := c.files.load()
	if err != nil {
		return err
	}
	sources, err := c.sources.readAll(cmd, args)
	if err != nil {
		return err
	}
	// The lock is read after the servers, which can be slow, so that a pin made meanwhile is not overwritten.
	lock, err := catalogue.LoadLock(path)
	if errors.Is(err, fs.ErrNotExist) {
		lock = catalogue.NewLock(c.environment)
	} else if err != nil {
		return err
	}
	if err := cmp.Or(checkEnvironment(lock, path, c.environment), matchServers(cmd, lock, sources)); err != nil {
		return err
	}
	servers, err := lockEntries(cmd, lock, sources, c.artifact)
	if err != nil {
		return err
	}
	verdicts := scanCatalogues(p, sources, c.sources.config != "")
	if c.tool != "" {
		if servers, verdicts, err = c.selectTool(lock, servers, verdicts); err != nil {
			return joinErrors([]error{err})
		}
	}

	report := pinReport{Lock: path}
	keepUnchanged(lock, servers)
	if report.Flagged = c.applyOverrides(servers, verdicts); len(report.Flagged) == 0 {
		if report.Approved, report.Written = c.apply(lock, servers); report.Written {
			if err := lock.Save(path); err != nil {
				return err
			}
		}
	}
	return c.print(&printer{w: cmd.OutOrStdout()}, report)
}

func (c *pin) check(cmd *cobra.Command) (err error) {
	for flag, value := range map[string]*string{"server": &c.sources.server, "tool": &c.tool} {
		if !c.encoded {
			break
		}
		if *value, err = url.PathUnescape(*value); err != nil {
			return fmt.Errorf("--%s: %w", flag, err)
		}
	}
	switch flags := cmd.Flags(); {
	case flags.Changed("allow-flagged") && (strings.TrimSpace(c.reason) == "" || strings.HasPrefix(c.reason, "--")):
		return errors.New(`--allow-flagged needs a reason, as in --allow-flagged "reviewed: it documents prompt injection"`)
	// An empty --tool, as from an unset shell variable, must not be taken to approve every tool.
	case flags.Changed("tool") && (c.tool == "" || !catalogue.IsDigest(c.digest)):
		return errors.New("--tool needs a name, and --digest a whole digest as diff prints it")
	}
	return nil
}

// selectTool returns the entry and the verdicts for --tool: its server as already approved, plus that one tool at --digest.
func (c *pin) selectTool(lock *catalogue.Lock, servers entries, verdicts []*verdict) (entries, []*verdict, error) {
	named := slices.DeleteFunc(verdicts, func(v *verdict) bool {
		return v.definition == nil || v.Name != c.tool && v.tool().String() != c.tool
	})
	if len(named) == 0 {
		return nil, nil, fmt.Errorf("no tool is named %s", c.tool)
	}
	matching := slices.DeleteFunc(slices.Clone(named), func(v *verdict) bool { return v.Digest != c.digest })
	if len(matching) == 0 {
		return nil, nil, fmt.Errorf("%s has digest %s, not the one given: review it again with toolvigil diff", named[0].tool(), named[0].Digest)
	}
	v := matching[0]
	if other := matching[len(matching)-1]; other.Server != v.Server {
		return nil, nil, fmt.Errorf("both %s and %s have that digest: choose one with --server", v.tool(), other.tool())
	}
	whole := servers[v.Server]
	server := catalogue.Server{Origin: whole.Origin, Identity: whole.Identity}
	tools := map[string]*catalogue.Pin{}
	if approved := lock.Servers[v.Server]; approved != nil {
		server = *approved
		maps.Copy(tools, approved.Tools)
	}
	tools[v.Name], server.Tools = whole.Tools[v.Name], tools
	return entries{v.Server: &server}, matching, nil
}

// keepUnchanged copies existing approvals onto definitions that have not changed. The lock file then changes only where a definition
// did, and an --allow-flagged reason lasts until its definition changes.
func keepUnchanged(lock *catalogue.Lock, servers entries) {
	for name, server := range servers {
		approved := lock.Servers[name]
		if approved == nil {
			continue
		}
		server.ApprovedBy, server.ApprovedAt = approved.ApprovedBy, approved.ApprovedAt
		if server.Instructions == approved.Instructions {
			server.Override = approved.Override
		}
		for tool, now := range server.Tools {
			if old := approved.Tools[tool]; old != nil && old.Digest == now.Digest {
				server.Tools[tool] = new(*old)
			}
		}
	}
}

// applyOverrides records the --allow-flagged reason on each flagged definition. Without a reason, it returns the flagged definitions
// that no earlier override covers.
func (c *pin) applyOverrides(servers entries, verdicts []*verdict) (flagged []*verdict) {
	for _, v := range verdicts {
		override := &servers[v.Server].Override
		if v.definition != nil {
			override = &servers[v.Server].Tools[v.Name].Override
		}
		switch {
		case len(slices.DeleteFunc(v.rules(), (*override).Covers)) == 0:
		case c.reason == "":
			flagged = append(flagged, v)
		default:
			*override = &catalogue.Override{Rules: v.rules(), Reason: c.reason}
		}
	}
	return flagged
}

// apply puts the servers in the lock, and reports what that changed.
func (c *pin) apply(lock *catalogue.Lock, servers entries) (drifts []catalogue.Drift, changed bool) {
	for _, name := range slices.Sorted(maps.Keys(lock.Servers)) {
		if c.prune && servers[name] == nil {
			drifts, changed = append(drifts, catalogue.DiffServer(name, lock.Servers[name], nil)...), true
			delete(lock.Servers, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(servers)) {
		if server := servers[name]; !reflect.DeepEqual(server, lock.Servers[name]) {
			server.Approve(c.approver(), time.Now())
			drifts, changed = append(drifts, catalogue.DiffServer(name, lock.Servers[name], server)...), true
			lock.Servers[name] = server
		}
	}
	catalogue.SortDrifts(drifts)
	return drifts, changed || lock.HeldSecrets()
}

func (c *pin) approver() string {
	name := cmp.Or(c.by, os.Getenv("USER"))
	if u, err := user.Current(); name == "" && err == nil {
		name = u.Username
	}
	return cmp.Or(name, "unknown")
}

func (c *pin) print(out *printer, report pinReport) error {
	switch {
	case c.format.name == formatJSON:
		out.json(report, indented)
	case len(report.Flagged) > 0:
		for _, v := range report.Flagged {
			v.print(out, false)
		}
		out.line("Nothing was pinned: %d flagged. To approve what you have read and trust, add --allow-flagged REASON.", len(report.Flagged))
	case !report.Written:
		out.line("%s is up to date.", report.Lock)
	case len(report.Approved) == 0:
		out.line("Wrote %s. No definition changed.", report.Lock)
	default:
		for _, drift := range report.Approved {
			line := fmt.Sprintf("%-8s %s", drift.Status, driftName(drift))
			if first := drift.Changes[0]; drift.Status == catalogue.Changed || first.Kind == catalogue.KindFlagged {
				line += ": " + first.Summary
			}
			out.line("%s", line)
		}
		out.line("Wrote %s: %s.", report.Lock, summarise(report.Approved))
	}
	if out.err == nil && len(report.Flagged) > 0 {
		return ErrFindings
	}
	return out.err
}
