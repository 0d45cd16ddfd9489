package investigate

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

const (
	// maxRows bounds the lists that are not paginated.
	maxRows = 1000
	// minDigestPrefix is the shortest prefix that is completed to a digest. A shorter one could match by chance.
	minDigestPrefix = 8
)

// resolveDigest completes a digest of which only the start was given.
func (in *Investigator) resolveDigest(ctx context.Context, scope store.Scope, start string) (string, error) {
	if len(start) < minDigestPrefix {
		return start, nil
	}
	found, err := in.Store.DigestsLike(ctx, scope, start)
	switch {
	case err != nil, len(found) == 0, found[0] == start:
		return start, err
	case len(found) > 1:
		return "", invalid("several digests start with %q: give more of one of %s", start, strings.Join(found, ", "))
	}
	return found[0], nil
}

// incidentScope selects the tasks that called the incident's suspect tool or saw its definitions, since the first sign of
// trouble. That sign may be a change of definition from before any alert.
func (in *Investigator) incidentScope(ctx context.Context, c *incidentDetail) (store.Scope, error) {
	scope := store.Scope{Period: c.period, Digests: c.digests}
	if c.Suspect.Name != "" {
		scope.Tool = c.Suspect.String()
	}
	scope.Period.From = c.period.From.Truncate(time.Minute)
	if len(c.digests) == 0 {
		return scope, nil
	}
	shown, err := in.Store.ShownVersions(ctx, store.Scope{Period: c.period, Digests: c.digests}, maxVersionRows)
	for _, v := range shown {
		scope.Period.From = earliest(scope.Period.From, v.First)
	}
	return scope, err
}

func subjectOf(scope store.Scope) string {
	digests := make([]string, len(scope.Digests))
	for i, d := range scope.Digests {
		digests[i] = shortDigest(d)
	}
	parts := []string{labelled("called ", scope.Tool), labelled("saw the definition ", firstFew(digests))}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " or ")
}

// BlastRadius returns the agents, users and tasks that called a tool or were shown a definition.
func (in *Investigator) BlastRadius(ctx context.Context, r apiclient.BlastRadiusRequest, w Window,
) (response apiclient.BlastRadiusResponse, err error) {
	if n, err := countSubjects(r.Digest, r.Tool, r.Incident); n != 1 {
		return response, cmp.Or(err, invalid("a blast radius needs exactly one of digest, tool and incident"))
	}
	caveats := notes{}
	scope, err := in.radiusScope(ctx, r, &caveats)
	if err != nil {
		return response, err
	}
	var all store.Exposure
	var agents, users, tasks []store.Exposure
	err = inParallel(func() (err error) {
		all, agents, users, err = in.Store.ExposureTotals(ctx, scope, maxRows+1)
		return err
	}, func() (err error) {
		tasks, err = in.Store.ExposedTasks(ctx, scope, w.Offset, w.Limit)
		return err
	})
	if err != nil {
		return response, err
	}
	response = apiclient.BlastRadiusResponse{
		Title: sentence("Blast radius: the tasks that %s", subjectOf(scope)), Total: exposureOf(all),
		Agents: []apiclient.ExposedAgent{}, Users: []apiclient.ExposedUser{}, Tasks: []apiclient.ExposedTask{},
	}
	if max(len(agents), len(users)) > maxRows {
		caveats.add("Only the %d most exposed agents and users are listed. The tasks name them all.", maxRows)
	}
	for _, a := range agents[:min(len(agents), maxRows)] {
		response.Agents = append(response.Agents, apiclient.ExposedAgent{Agent: a.Agent, Exposure: exposureOf(a)})
	}
	for _, u := range users[:min(len(users), maxRows)] {
		if u.User != "" {
			response.Users = append(response.Users, apiclient.ExposedUser{User: u.User, Exposure: exposureOf(u)})
		} else if u.Tasks > 0 {
			caveats.add("No user is known for %s.", plural(u.Tasks, "task"))
		}
	}
	for _, t := range tasks {
		t.Tasks = 1
		response.Tasks = append(response.Tasks,
			apiclient.ExposedTask{Task: t.Task, Agent: t.Agent, User: t.User, Span: in.link(t.Ref), Exposure: exposureOf(t)})
	}
	if response.Coverage, err = in.coverage(ctx, scope.Period, &caveats); err != nil {
		return response, err
	}
	err = in.noteOlderContact(ctx, scope, response.Coverage.Reaches, &caveats)
	response.Notes = caveats
	return response, err
}

func (in *Investigator) radiusScope(ctx context.Context, r apiclient.BlastRadiusRequest, n *notes) (store.Scope, error) {
	scope := store.Scope{Period: store.Always, Tool: r.Tool}
	if r.Incident != "" {
		c, err := in.loadIncident(ctx, r.Incident, n)
		if err != nil {
			return scope, err
		}
		if scope, err = in.incidentScope(ctx, c); err != nil {
			return scope, err
		} else if subjectOf(scope) == "" {
			return scope, invalid("incident %s has no suspect tool: ask for the blast radius of a tool or a digest", c.ID)
		}
	}
	scope.Period, scope.Agent = periodOf(r.Range, scope.Period), r.Agent
	if r.Digest == "" {
		return scope, nil
	}
	digest, err := in.resolveDigest(ctx, scope, r.Digest)
	scope.Digests = []string{digest}
	return scope, err
}

func exposureOf(e store.Exposure) apiclient.Exposure {
	return apiclient.Exposure{Tasks: e.Tasks, Calls: e.Calls, Hits: e.Hits, Obeyed: e.Obeyed, First: e.First, Last: e.Last}
}

// noteOlderContact adds a note that names the agents whose exposed tasks have expired, and show only in the per-minute rollups.
func (in *Investigator) noteOlderContact(ctx context.Context, scope store.Scope, oldest *time.Time, n *notes) error {
	if oldest != nil {
		scope.Period.To = earliest(scope.Period.To, oldest.Truncate(time.Minute).Add(-time.Minute))
	}
	var agents []string
	var first time.Time
	met := func(a record.Agent, from, to time.Time) {
		if !to.Before(scope.Period.From) {
			agents, first = append(agents, agentName(a)), earliest(first, from)
		}
	}
	if scope.Tool != "" {
		uses, err := in.Store.ToolSpells(ctx, scope, maxRows)
		if err != nil {
			return err
		}
		for _, seen := range uses {
			met(seen.Agent, seen.First, seen.Last)
		}
	}
	if scope.Tool = ""; len(scope.Digests) > 0 {
		shown, err := in.Store.ShownVersions(ctx, scope, maxRows)
		if err != nil {
			return err
		}
		for _, v := range shown {
			met(v.Agent, v.First, v.Last)
		}
	}
	if slices.Sort(agents); len(agents) > 0 {
		n.add("There was contact from %s on, in tasks that have expired, by these agents: %s.", clock(first),
			strings.Join(slices.Compact(agents), ", "))
	}
	return nil
}
