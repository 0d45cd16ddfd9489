package investigate

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/content/scan"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

const (
	// maxVersionRows bounds the rows of definition history that are read. There is one for each version and agent.
	maxVersionRows = 2000
	maxChanges     = 40
	maxCallGroups  = 200
	// rolloutOverlap is how long two versions may alternate in an ordinary rollout.
	rolloutOverlap = 10 * time.Minute
)

// A version is a definition as one agent knew it.
type version struct {
	record.Definition
	agent record.Agent
	// first has only a time if the span has expired and the version is known only from the per-minute rollups.
	first record.Evidence
	last  time.Time
	shown *store.ShownVersion
}

// A change is the step from one version to the next. before is nil for a tool's first version, and others counts the further
// agents that took the same step.
type change struct {
	version
	before *version
	others int
}

// versionsOf joins the definitions that were shown with the digests that calls
// stated, which is all there is without content. The oldest come first.
func versionsOf(shown []store.ShownVersion, calls []store.FirstCall) []version {
	type key struct {
		agent        record.Agent
		name, digest string
	}
	var versions []version
	known := map[key]int{}
	for i, v := range shown {
		known[key{v.Agent, v.Name, v.Digest}] = i
		versions = append(versions,
			version{Definition: v.Definition, agent: v.Agent, first: record.Evidence{At: v.First}, last: v.Last, shown: &shown[i]})
	}
	for _, c := range calls {
		if i, ok := known[key{c.Agent, c.Tool.Name, c.Digest}]; ok {
			versions[i].Server = cmp.Or(versions[i].Server, c.Tool.Server)
		} else if c.Digest != "" {
			versions = append(versions, version{
				Definition: record.Definition{Tool: c.Tool, Digest: c.Digest}, agent: c.Agent, first: record.Evidence{Ref: c.Ref, At: c.At},
				last: c.Last,
			})
		}
	}
	slices.SortStableFunc(versions, func(a, b version) int { return cmp.Or(a.first.At.Compare(b.first.At), a.last.Compare(b.last)) })
	return versions
}

// changesOf pairs each version with the one before it. A step that several agents took is returned once.
func changesOf(versions []version) []*change {
	type (
		lineage struct {
			agent                record.Agent
			server, name, source string
		}
		step struct {
			tool     record.Tool
			from, to string
		}
	)
	var changes []*change
	latest, steps := map[lineage]*version{}, map[step]*change{}
	for i := range versions {
		v := &versions[i]
		line := lineage{v.agent, v.Server, v.Name, v.Source}
		if v.shown != nil {
			line.server = v.shown.Server
		}
		before, s := latest[line], step{tool: v.Tool, to: v.Digest}
		if latest[line] = v; before != nil {
			s.from = before.Digest
		}
		if c := steps[s]; c != nil {
			c.others++
			continue
		}
		steps[s] = &change{version: *v, before: before}
		changes = append(changes, steps[s])
	}
	return changes
}

// versionEvent returns the event for a version's first appearance. texts maps digests to definitions. Both texts
// and before may be nil.
func (in *Investigator) versionEvent(v version, before *version, texts map[string]string) apiclient.Event {
	d := &apiclient.DefinitionChange{Digest: v.Digest, Pin: v.Pin, Findings: append([]record.Finding{}, v.Findings...),
		Changes: []apiclient.Difference{}}
	e := apiclient.Event{At: v.first.At, Kind: apiclient.EventDefinitionChanged, Severity: record.Warning, Agent: v.agent, Tool: v.Tool,
		Task: v.first.Task, Definition: d}
	if v.first.Ref != (record.Ref{}) {
		e.Span = new(in.link(v.first.Ref))
	}
	tool, digest := toolName(v.Tool), shortDigest(v.Digest)
	switch {
	case before != nil:
		d.PreviousDigest = before.Digest
		what := "only its digest is known"
		if old, now := texts[before.Digest], texts[v.Digest]; old != "" && now != "" {
			what, d.Changes = "a model reads the same in both", differences(old, now)
		}
		if len(d.Changes) > 0 {
			what, e.Severity = d.Changes[0].Summary, d.Changes[0].Severity
		}
		e.Summary = sentence("The definition of %s changed from %s to %s: %s.", tool, shortDigest(before.Digest), digest, what)
	case v.Pin == record.Drifted:
		d.PreviousDigest, e.Severity = v.PinnedDigest, cmp.Or(v.Change.Severity, e.Severity)
		e.Summary = sentence("The definition of %s (%s) differs from the pinned one%s.", tool, digest, labelled(": ", v.Change.Summary))
	default:
		e.Kind, e.Severity = apiclient.EventDefinitionSeen, record.Info
		e.Summary = sentence("%s was shown the definition of %s (%s).", agentName(v.agent), tool, digest)
	}
	if v.Flagged() {
		rules := map[string]bool{}
		for _, f := range v.Findings {
			rules[f.Rule] = true
		}
		e.Severity = record.Critical
		e.Summary += sentence(" It is poisoned: %s.", firstFew(slices.Sorted(maps.Keys(rules))))
	}
	return e
}

func differences(before, after string) []apiclient.Difference {
	all := []apiclient.Difference{}
	for _, d := range catalogue.Diff([]byte(before), []byte(after)) {
		// Reports are shared more widely than the stored definitions, so secrets in them are masked.
		for i, line := range d.Detail {
			d.Detail[i] = scan.Mask(line)
		}
		all = append(all, apiclient.Difference{Severity: d.Severity, Kind: string(d.Kind), Path: d.Path, Summary: scan.Mask(d.Summary),
			Detail: d.Detail})
	}
	return all
}

// addDefinitions adds an event for each wanted change of a tool's definition, and for each rollback to an older version.
func (tl *timelineBuilder) addDefinitions(ctx context.Context, scope store.Scope, calls []store.FirstCall,
	wanted func(*change) bool) error {
	shown, err := tl.Store.ShownVersions(ctx, scope, maxVersionRows)
	if err != nil {
		return err
	}
	changes := slices.DeleteFunc(changesOf(versionsOf(shown, calls)), func(c *change) bool { return !wanted(c) })
	if len(changes) > maxChanges || len(shown) == maxVersionRows {
		changes = changes[max(0, len(changes)-maxChanges):]
		tl.notes.add("The definition of %s has had many versions, and only the latest %d are here.", scope.Tool, len(changes))
	}
	var digests []string
	for _, c := range changes {
		if c.before != nil {
			digests = append(digests, c.Digest, c.before.Digest)
		}
	}
	texts, err := tl.Store.DefinitionTexts(ctx, digests)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if err := tl.findFirstSpan(ctx, &c.version, calls); err != nil {
			return err
		}
		e := tl.versionEvent(c.version, c.before, texts)
		if c.others > 0 {
			e.Summary += sentence(" %s saw the same later.", plural(c.others, "other agent"))
		}
		tl.add(e)
		if c.before != nil && c.before.last.Sub(c.last) > rolloutOverlap {
			back := *c.before
			if back.first = (record.Evidence{At: c.last}); c.shown != nil {
				back.first.At = c.last.Add(time.Minute)
			}
			e := tl.versionEvent(back, &c.version, texts)
			e.Summary = strings.Replace(e.Summary, " changed from ", " went back from ", 1)
			tl.add(e)
		}
	}
	return nil
}

// findFirstSpan replaces the minute in which a version was first shown with the span that showed it.
func (tl *timelineBuilder) findFirstSpan(ctx context.Context, v *version, calls []store.FirstCall) error {
	if v.shown == nil {
		return nil
	}
	seen, err := tl.Store.FirstSighting(ctx, *v.shown)
	if !seen.At.IsZero() {
		v.first = seen
	}
	// The span that shows the offered tools often ends after the calls that they led to.
	for _, c := range calls {
		if c.Agent == v.agent && c.Digest == v.Digest {
			v.first.At = earliest(v.first.At, c.At)
		}
	}
	return err
}

// firstUses returns a label for each of the calls that was an agent's first use of the tool or of a version. For a first use
// whose span has expired, it adds an event from the per-minute rollups.
func (tl *timelineBuilder) firstUses(ctx context.Context, scope store.Scope, calls []store.FirstCall) (map[record.Ref]string, error) {
	since := scope.Period.From
	scope.Period.From = store.Always.From
	uses, err := tl.Store.ToolSpells(ctx, scope, maxVersionRows)
	if err != nil {
		return nil, err
	}
	type use struct {
		agent record.Agent
		tool  record.Tool
	}
	began, called, firsts := map[use]time.Time{}, map[use]bool{}, map[record.Ref]string{}
	for _, seen := range uses {
		began[use{seen.Agent, seen.Tool}] = seen.First
	}
	for _, c := range slices.Backward(calls) {
		u := use{c.Agent, c.Tool}
		if first, ok := began[u]; !called[u] && (!ok || c.At.Before(first.Add(time.Minute))) {
			firsts[c.Ref] = "First use on record"
			delete(began, u)
		} else if called[u] && c.Digest != "" {
			firsts[c.Ref] = "First use of version " + shortDigest(c.Digest)
		}
		called[u] = true
	}
	for _, seen := range uses {
		if _, missing := began[use{seen.Agent, seen.Tool}]; missing && !seen.First.Before(since) && within(seen.First, tl.period) {
			tl.add(apiclient.Event{
				At: seen.First, Kind: apiclient.EventFirstUse, Severity: record.Info, Agent: seen.Agent, Tool: seen.Tool,
				Summary: sentence("First use on record: %s called %s in this minute.", agentName(seen.Agent), toolName(seen.Tool)),
			})
		}
	}
	return firsts, nil
}

// addTool adds a tool's definitions, its first uses, its calls, and the calls that followed hostile text in its results. Similar
// calls are grouped. Unremarkable ones are left out unless routine is set.
func (tl *timelineBuilder) addTool(ctx context.Context, tool string, routine bool) error {
	scope := store.Scope{Period: tl.period, Agent: tl.agent, Tool: tool}
	// Read back before the period too, to tell which definitions and uses are new within it.
	history := scope
	history.Period.From = tl.period.From.Add(-lookBack)
	var (
		calls  []store.FirstCall
		firsts map[record.Ref]string
		groups []store.CallGroup
		tasks  []*store.TaskRow
	)
	err := inParallel(func() (err error) {
		if calls, err = tl.Store.FirstCalls(ctx, history, maxVersionRows); err != nil {
			return err
		}
		err = tl.addDefinitions(ctx, scope, calls, func(c *change) bool {
			notable := c.before != nil || c.Flagged() || c.Pin == record.Drifted
			inForce := !c.last.Add(time.Minute).Before(tl.period.From) && !c.first.At.Before(history.Period.From)
			return !c.first.At.Add(time.Minute).Before(tl.period.From) || notable && inForce
		})
		if err == nil {
			firsts, err = tl.firstUses(ctx, history, calls)
		}
		return err
	}, func() (err error) {
		if groups, err = tl.Store.CallGroups(ctx, scope, maxCallGroups+1); err == nil {
			tasks, err = tl.tasksOfGroups(ctx, groups[:min(len(groups), maxCallGroups)])
		}
		return err
	})
	if err != nil {
		return err
	}
	if len(groups) > maxCallGroups {
		groups = groups[:maxCallGroups]
		tl.notes.add("The calls around %s are of more than %d kinds. The gravest and the latest are here: narrow the period for the rest.",
			tool, maxCallGroups)
	}
	loaded := len(groups)
	for _, c := range calls {
		startsAtCall := func(g store.CallGroup) bool { return g.Ref == c.Ref }
		if firsts[c.Ref] != "" && within(c.At, tl.period) && !slices.ContainsFunc(groups, startsAtCall) {
			groups = append(groups, store.CallGroup{Ref: c.Ref, TaskSeen: c.TaskSeen, First: c.At, Calls: 1})
		}
	}
	more, err := tl.tasksOfGroups(ctx, groups[loaded:])
	tl.addGroups(groups, append(tasks, more...), firsts, routine)
	return err
}

// tasksOfGroups returns the tasks that hold the groups' first calls.
func (tl *timelineBuilder) tasksOfGroups(ctx context.Context, groups []store.CallGroup) ([]*store.TaskRow, error) {
	if len(groups) == 0 {
		return nil, nil
	}
	scope := store.Scope{Period: tl.period}
	for _, g := range groups {
		scope.FirstSeen = append(scope.FirstSeen, g.TaskSeen)
	}
	return tl.Store.KnownTasks(ctx, scope, len(groups)+maxEvidenceTasks)
}

// addGroups adds an event for the first call of each group, replacing any event that the call already has.
func (tl *timelineBuilder) addGroups(groups []store.CallGroup, tasks []*store.TaskRow, firsts map[record.Ref]string, routine bool) {
	byFirst := map[record.Ref]store.CallGroup{}
	for _, g := range groups {
		byFirst[g.Ref] = g
	}
	for _, t := range tasks {
		views := tl.calls(&t.Task)
		for i := range t.Calls {
			g, ok := byFirst[t.Calls[i].Ref]
			if !ok {
				continue
			}
			e := tl.callEvent(&t.Task, &t.Calls[i], &views[i])
			if g.Calls > 1 {
				e.Repeats = &apiclient.Repeats{Count: g.Calls, Tasks: g.Tasks, Until: g.Last}
			}
			if words := firsts[g.Ref]; words != "" {
				markFirstUse(&e, words)
			} else if !routine && e.Severity == record.Info && e.Call.Cause == nil && e.Call.Decision != record.Approved {
				continue
			}
			tl.add(e)
		}
	}
}

func markFirstUse(e *apiclient.Event, words string) {
	e.Summary = sentence("%s: %s", words, e.Summary)
	switch {
	case e.Severity != record.Info:
		e.Also = append(e.Also, apiclient.EventFirstUse)
		return
	case e.Kind != apiclient.EventCall:
		e.Also = slices.Insert(e.Also, 0, e.Kind)
	}
	e.Kind = apiclient.EventFirstUse
}
