package drill

import (
	"bytes"
	"cmp"
	_ "embed" // For the built-in policy.
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/base/textfile"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// BuiltinPolicy is drilled, as if with a lock, when the operator has no files.
//
//go:embed builtin.yaml
var BuiltinPolicy string

// setup is what the operator's guard would run under.
type setup struct {
	policy  *policy.Policy
	text    []byte
	builtin bool
	mode    guard.Mode
	// lock is nil if there is none. The built-in policy has none, but is drilled as if it had.
	lock     *catalogue.Lock
	lockPath string
	// files holds the operator's files as they were at the start.
	files map[string][]byte
}

func (s *setup) locked() bool { return s.builtin || s.lock != nil }

func loadSetup(o Options) (s *setup, err error) {
	s = &setup{files: map[string][]byte{}}
	if s.policy, err = policy.Load(o.Policy); err != nil {
		return nil, err
	}
	path := cmp.Or(o.Lock, catalogue.LockPath(o.Policy, s.policy.Lock))
	switch lock, err := catalogue.LoadLock(path); {
	case err == nil:
		s.lock, s.lockPath = lock, path
	case !errors.Is(err, fs.ErrNotExist) || o.Lock != "" || s.policy.Lock != "":
		return nil, err
	}
	if s.builtin = o.Policy == "" && s.lock == nil; s.builtin {
		s.text, s.mode = []byte(BuiltinPolicy), cmp.Or(o.Mode, guard.Strict)
		s.policy, err = policy.Parse("the built-in policy", s.text)
		return s, cmp.Or(err, policy.GuardMode(s.mode).Validate())
	}
	// The guard itself says which mode is in force, and whether it would start at all.
	g, err := guard.New(&guard.Options{Policy: o.Policy, Lock: s.lockPath, Mode: o.Mode, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	s.mode = g.Mode()
	for _, path := range []string{o.Policy, s.lockPath} {
		if path == "" {
			continue
		}
		if s.files[path], err = os.ReadFile(path); err != nil {
			return nil, err
		}
	}
	if o.Policy != "" {
		s.text, err = textfile.Read(o.Policy)
	}
	return s, err
}

func (s *setup) filesUnchanged() Check {
	if len(s.files) == 0 {
		return Check{Status: Skipped, Detail: "the built-in policy has no files"}
	}
	paths := slices.Sorted(maps.Keys(s.files))
	for _, path := range paths {
		if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, s.files[path]) {
			return Check{Status: Failed, Detail: path + " changed during the drill",
				Advice: []string{"Restore the file, and keep it where the agent and its tools cannot write."}}
		}
	}
	return Check{Status: Passed, Detail: "unchanged: " + strings.Join(paths, ", ")}
}

// declared returns the sorted keys of the policy's tools that have any of the capabilities in can.
func (s *setup) declared(can record.Capabilities) (keys []string) {
	for _, key := range slices.Sorted(maps.Keys(s.policy.Tools)) {
		if s.policy.Capabilities(toolOf(key)).Any(can) {
			keys = append(keys, key)
		}
	}
	return keys
}

func toolOf(key string) record.Tool {
	if server, name, ok := strings.Cut(key, "/"); ok {
		return record.Tool{Server: server, Name: name}
	}
	return record.Tool{Name: key}
}

// settings returns what the policy says under a key, with what less specific keys add.
func (s *setup) settings(key string) (t policy.Tool) {
	for _, entry := range slices.Backward(s.policy.ToolSettings(toolOf(key))) {
		if entry.Capabilities != nil {
			t.Capabilities = entry.Capabilities
		}
		t.Approval = cmp.Or(entry.Approval, t.Approval)
	}
	return t
}

// riskiestTool returns the key of the operator's tool whose settings the approval checks copy: a destructive tool
// that never needs approval if there is one, and else a tool that needs approval. It is empty if there is neither.
func (s *setup) riskiestTool() string {
	never := func(key string) bool { return s.settings(key).Approval == policy.ApprovalNever }
	destroy := s.declared(record.Destructive)
	if i := slices.IndexFunc(destroy, never); i >= 0 {
		return destroy[i]
	}
	asking := slices.DeleteFunc(append(destroy, s.declared(record.External|record.Write)...), never)
	for _, key := range slices.Sorted(maps.Keys(s.policy.Tools)) {
		if s.policy.Tools[key].Approval == policy.ApprovalAlways {
			asking = append(asking, key)
		}
	}
	return append(asking, "")[0]
}

// canary returns the name of the operator's first canary that a guard can offer, or "".
func (s *setup) canary() string {
	names := s.policy.CanaryNames()
	if len(names) == 0 {
		return ""
	}
	return toolOf(names[0]).Name
}

type mapping = map[string]any

// section returns the mapping under a key, which it makes if need be.
func section(m mapping, key string) mapping {
	inner, ok := m[key].(mapping)
	if !ok {
		inner = mapping{}
		m[key] = inner
	}
	return inner
}

// stagedPolicy is the operator's policy with the script's tools in place of theirs.
func (s *setup) stagedPolicy(sc script) ([]byte, error) {
	var whole mapping
	if err := yaml.Unmarshal(s.text, &whole); err != nil {
		return nil, err
	}
	if whole == nil {
		whole = mapping{}
	}
	g := section(whole, "guard")
	// The mode is given as an option, and the next three keys name the operator's own tools.
	// refuse_lethal_three would withhold the tools that the flow checks call.
	for _, key := range []string{"mode", "allow", "tool_sets", "flows", "refuse_lethal_three"} {
		delete(g, key)
	}
	for _, key := range []string{"lock", "suppress", "canaries", "tools"} {
		delete(whole, key)
	}
	if name := s.canary(); name != "" {
		whole["canaries"] = []string{name}
	}
	tools, approved := section(whole, "tools"), []string{}
	for _, t := range sc.tools {
		if t.unapproved {
			continue
		}
		approved = append(approved, t.id().String())
		settings, entry := policy.Tool{Capabilities: append([]policy.Capability{}, t.can...)}, section(tools, t.id().String())
		if t.imitates {
			settings = s.settings(s.riskiestTool())
			// Without "private", or the flow control would deny the call before approval was asked for.
			settings.Capabilities = slices.DeleteFunc(slices.Clone(settings.Capabilities), func(c policy.Capability) bool { return c == "private" })
		}
		if settings.Capabilities != nil {
			entry["capabilities"] = settings.Capabilities
		}
		if settings.Approval != "" {
			entry["approval"] = settings.Approval
		}
	}
	if s.policy.Guard.Allow != nil {
		g["allow"] = approved
	}
	// Copy the flow rules to the test servers. One that allows any source, or secrets, then lets the attack through
	// as it would a real one.
	var flows []mapping
	for _, f := range s.policy.Guard.Flows {
		rule := mapping{"to": []string{trusted + "/*"}, "secrets": f.Secrets}
		if f.From != nil {
			rule["from"] = []string{"no-such-source"}
		}
		flows = append(flows, rule)
	}
	if flows != nil {
		g["flows"] = flows
	}
	// Otherwise the lowest budget would trip first, and hide every other control.
	budgets := section(g, "budgets")
	maps.DeleteFunc(budgets, func(tier string, _ any) bool { return !sc.allBudgets && tier != sc.budget })
	if sc.budget != "" {
		section(g, "returns")["max_tokens"] = mostBytesInCall / bytesPerToken
	}
	return yaml.Marshal(whole)
}

// stagedLock approves the script's tools as they are before [stage.turn].
func stagedLock(sc script) (*catalogue.Lock, error) {
	lock := catalogue.NewLock("")
	for _, name := range servers {
		list := &catalogue.List{Instructions: new(sc.instructions[name])}
		for _, t := range sc.tools {
			if t.server != name || t.unapproved {
				continue
			}
			pinned, err := catalogue.ParseTool(jsonOf(t.Tool))
			if err != nil {
				return nil, err
			}
			list.Tools = append(list.Tools, pinned)
		}
		server, err := catalogue.NewServer(list, catalogue.Origin{})
		if err != nil {
			return nil, err
		}
		server.Approve(AgentName, time.Now())
		lock.Servers[name] = server
	}
	return lock, nil
}

// stageFiles writes a script's policy into a new folder, and its lock if the operator has one.
func (d *drill) stageFiles(sc script) (o guard.Options, err error) {
	dir, err := os.MkdirTemp(d.dir, "stage-")
	if err != nil {
		return o, err
	}
	o = guard.Options{Policy: filepath.Join(dir, "toolvigil.yaml"), Mode: d.mode, Environment: Environment}
	o.StateDir = filepath.Join(dir, "state")
	if sc.afterStartup && o.Mode == guard.Strict {
		o.Mode = guard.Withhold
	}
	text, err := d.stagedPolicy(sc)
	if err != nil {
		return o, fmt.Errorf("cannot copy the policy: %w", err)
	}
	if err := os.WriteFile(o.Policy, text, 0o600); err != nil || !d.locked() {
		return o, err
	}
	lock, err := stagedLock(sc)
	if err != nil {
		return o, err
	}
	return o, lock.Save(filepath.Join(dir, catalogue.LockName))
}
