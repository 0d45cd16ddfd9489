package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/alerting/incident"
	"github.com/toolvigil/toolvigil/internal/alerting/monitor"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

func (s *server) blocks(ctx context.Context, r apiclient.BlocksRequest) (response apiclient.BlocksResponse, err error) {
	if err := checkRange(r.Range); err != nil {
		return response, err
	}
	response.Blocks, response.Next, err = paged(r.Page, func(offset, limit int) ([]record.Block, error) {
		return s.Store.Blocks(ctx, record.Filter{From: r.From, To: r.To, Active: r.Active, Offset: offset, Limit: limit}, s.Monitor.Now())
	})
	return response, err
}

func (s *server) block(ctx context.Context, r apiclient.ByID) (apiclient.BlockStatus, error) {
	found, err := s.Store.Blocks(ctx, record.Filter{ID: r.ID, Limit: 1}, s.Monitor.Now())
	if err != nil {
		return apiclient.BlockStatus{}, err
	}
	if len(found) == 0 {
		return apiclient.BlockStatus{}, fmt.Errorf("block %q: %w", r.ID, monitor.ErrNotFound)
	}
	return s.blockStatus(ctx, found[0])
}

func (s *server) blockStatus(ctx context.Context, b record.Block) (apiclient.BlockStatus, error) {
	status := apiclient.BlockStatus{Block: b, Absent: []blocking.Absent{}, Unguarded: []apiclient.AgentCalls{},
		Unheard: []apiclient.AgentCalls{}}
	if b.Ended(s.Monitor.Now()) {
		return status, nil
	}
	recent, err := s.traffic(ctx, b.Target, time.Hour)
	heard := s.guards.Agents(b, s.Monitor.Now())
	status.Unheard = slices.DeleteFunc(slices.Clone(recent.Agents), func(a apiclient.AgentCalls) bool {
		return a.Guarded == 0 || heard[a.Name]
	})
	status.Unguarded = slices.DeleteFunc(recent.Agents, func(a apiclient.AgentCalls) bool { return a.Guarded == a.Calls })
	status.Enforcing, status.Uncertain, status.Absent = s.guards.Count(b, s.Monitor.Now())
	return status, err
}

// blocksOn returns the active blocks that concern an incident, the last placed first.
func (s *server) blocksOn(ctx context.Context, inc *record.Incident) (all []apiclient.BlockStatus, err error) {
	const most = 5 // Each costs a query.
	for _, b := range s.Monitor.Blocks() {
		if len(all) < most && incident.Concerns(inc, b.Target) {
			status, err := s.blockStatus(ctx, b)
			if err != nil {
				return nil, err
			}
			all = append(all, status)
		}
	}
	return all, nil
}

func (s *server) previewBlock(ctx context.Context, target record.Target) (apiclient.BlockPreview, error) {
	if err := blocking.Check(target); err != nil {
		return apiclient.BlockPreview{}, invalid("%v", err)
	}
	return s.traffic(ctx, target, 24*time.Hour)
}

// traffic counts the calls in the last period of length back that a block on the target would stop, by the guards' own rule.
func (s *server) traffic(ctx context.Context, target record.Target, back time.Duration) (apiclient.BlockPreview, error) {
	suffix := strings.ToLower(strings.Trim(target.Destination, "*@."))
	groups, err := s.Store.Traffic(ctx, s.Monitor.Now().Add(-back), suffix)
	preview, byAgent := apiclient.BlockPreview{}, map[record.Agent]apiclient.AgentCalls{}
	for _, g := range groups {
		a := byAgent[g.Agent]
		a.Agent, a.AllCalls, preview.AllCalls = g.Agent, a.AllCalls+g.Calls, preview.AllCalls+g.Calls
		if blocking.Stops(target, blocking.Call{Agent: g.Agent.Name, Tool: g.Tool, Digest: g.Digest, Destinations: g.Destinations}) {
			a.Calls, preview.Calls = a.Calls+g.Calls, preview.Calls+g.Calls
			if g.Guarded {
				a.Guarded += g.Calls
			}
			a.Last = record.Later(a.Last, g.Last)
		}
		byAgent[g.Agent] = a
	}
	maps.DeleteFunc(byAgent, func(_ record.Agent, a apiclient.AgentCalls) bool { return a.Calls == 0 })
	preview.Agents = slices.AppendSeq([]apiclient.AgentCalls{}, maps.Values(byAgent))
	slices.SortFunc(preview.Agents, func(a, b apiclient.AgentCalls) int {
		return cmp.Or(cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Environment, b.Environment))
	})
	return preview, err
}

func (s *server) placeBlock(ctx context.Context, r apiclient.PlaceBlockRequest) (record.Block, error) {
	const year = 365 * 24 * 3600
	signature, err := actionFrom(apiclient.Signature{By: r.By, Note: r.Reason})
	switch problem := blocking.Check(r.Target); {
	case err != nil:
		return record.Block{}, err
	case problem != nil:
		return record.Block{}, invalid("%v", problem)
	case signature.Note == "":
		return record.Block{}, invalid("a block needs a reason")
	case r.Seconds < 0 || r.Seconds > year:
		return record.Block{}, invalid("a block expires within a year, or not at all")
	}
	b := record.Block{Target: r.Target, Reason: signature.Note, By: signature.By}
	if r.Seconds > 0 {
		b.Until = new(s.Monitor.Now().Add(time.Duration(r.Seconds) * time.Second))
	}
	return s.Monitor.Block(ctx, b)
}

func (s *server) liftBlocks(ctx context.Context, r apiclient.LiftBlocksRequest) (response apiclient.BlocksResponse, err error) {
	action, err := actionFrom(r.Signature)
	if err != nil {
		return response, err
	}
	if err := blocking.Check(r.Target); err != nil && r.ID == "" {
		return response, invalid("%v", err)
	}
	response.Blocks, err = s.Monitor.Unblock(ctx, r.ID, r.Target, action)
	return response, err
}

func (s *server) syncGuard(_ context.Context, r apiclient.SyncRequest) (apiclient.BlocksResponse, error) {
	if r.ID == "" {
		return apiclient.BlocksResponse{}, invalid("a guard must give its id")
	}
	bound := func(text string) string { return safetext.Bound(text, spanattr.MaxNameBytes) }
	g := blocking.Guard{ID: bound(r.ID), Agent: bound(r.Agent), Host: bound(r.Host)}
	blocks := slices.DeleteFunc(s.Monitor.Blocks(), func(b record.Block) bool { return b.Agent != "" && b.Agent != g.Agent })
	// The registry keeps only the ids of existing blocks, so that a sender cannot fill it.
	standing := func(ids []string) (found []string) {
		for _, b := range blocks {
			if slices.Contains(ids, b.ID) {
				found = append(found, b.ID)
			}
		}
		return found
	}
	covers := blocking.Coverage{Matched: standing(r.Matched), Unmatched: standing(r.Unmatched)}
	// A truncated list of servers would wrongly exclude the rest, so a list that is too long is ignored.
	const mostServers, mostServerBytes = 256, 4 << 10
	if len(r.Servers) <= mostServers && len(strings.Join(r.Servers, "")) <= mostServerBytes {
		covers.Servers = r.Servers
	}
	if s.guards.Report(g, covers, standing(r.Enforcing), s.Monitor.Now()); r.Leaving {
		s.guards.Leave(g.ID)
	}
	return apiclient.BlocksResponse{Blocks: blocks}, nil
}
