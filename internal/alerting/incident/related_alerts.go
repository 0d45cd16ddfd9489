package incident

import (
	"time"

	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A link is something that two alerts can have in common. None reaches across environments.
type link struct {
	kind linkKind
	// agent has no name in a link that reaches across agents.
	agent record.Agent
	value string
}

type linkKind int

const (
	// Across agents, alerts are related by a definition, by a block, by a tool that
	// one blames and the other blames or has called, or by the same finding on the same tool.
	byDigest linkKind = iota
	byBlock
	byBlamedTool
	byCalledTool
	byFinding

	// Within one agent, any tool or task is enough.
	byTool
	byTask
	// The definitions offered to a model name no server, though the calls do. So every tool has a byName link, which
	// matches the byBareName link of a tool without a server.
	byName
	byBareName

	// The kinds from here on are weak: they join only alerts that are close in time, and merge no incidents.
	byServer
	byUnpinnedServer
	// Any alert on an agent has an onAgent link. It matches only aboutAgent, the link of an alert that names no tool.
	onAgent
	aboutAgent
)

// counterparts lists the kinds that a link kind matches. A kind not listed matches only itself.
var counterparts = map[linkKind][]linkKind{
	byBlamedTool: {byBlamedTool, byCalledTool},
	byCalledTool: {byBlamedTool},
	byName:       {byBareName},
	byBareName:   {byName},
	onAgent:      {aboutAgent},
	aboutAgent:   {onAgent},
}

// linksOf returns what an alert can have in common with others.
func linksOf(a record.Alert) map[link]bool {
	links, fleet := map[link]bool{}, record.Agent{Environment: a.Environment}
	add := func(kind linkKind, agent record.Agent, value string) {
		if value != "" {
			links[link{kind, agent, value}] = true
		}
	}
	addTool := func(tool record.Tool) {
		add(byTool, a.Agent, tool.String())
		if add(byName, a.Agent, tool.Name); tool.Server == "" {
			add(byBareName, a.Agent, tool.Name)
		}
	}
	addTool(a.Tool)
	if a.Unpinned {
		// Many honest tools are missing from a lock, so sharing a task or a server with one shows nothing.
		add(byUnpinnedServer, a.Agent, a.Server)
		return links
	}

	r := detector.Named(a.Detector)
	add(byDigest, fleet, a.Digest)
	add(byBlock, fleet, a.Block)
	add(byBlamedTool, fleet, blamedBy(a).String())
	if r.Harm && !r.PerTask {
		called := a.Tool
		add(byCalledTool, fleet, called.String())
		add(byFinding, fleet, a.Detector+"\x00"+called.String())
	}
	for _, tool := range a.Instigators {
		addTool(tool)
		add(byBlamedTool, fleet, tool.String())
	}
	for _, tool := range a.Related {
		addTool(tool)
	}
	add(byTask, a.Agent, a.Task)
	for _, e := range a.Evidence {
		add(byTask, a.Agent, e.Task)
	}
	add(byServer, a.Agent, a.Server)
	if r.Stage != record.StageBlindSpot {
		if add(onAgent, a.Agent, "any"); a.Tool.Name == "" {
			add(aboutAgent, a.Agent, "any")
		}
	}
	return links
}

// live reports whether the incident can take in new alerts: it is open, or recovered within the last hour.
func (d *tracked) live(now time.Time) bool {
	return d.ResolvedAt == nil || d.Resolution == record.Recovered && now.Sub(*d.ResolvedAt) <= Linger
}

// relatedTo reports whether an alert with these links belongs to the incident, and whether by a strong one.
func (d *tracked) relatedTo(now time.Time, links map[link]bool) (related, strongly bool) {
	if !d.live(now) {
		return false, false
	}
	for l := range links {
		kinds := counterparts[l.kind]
		if kinds == nil {
			kinds = []linkKind{l.kind}
		}
		for _, l.kind = range kinds {
			switch {
			case !d.links[l]:
			case l.kind < byServer:
				return true, true
			case now.Sub(d.lastJoined) <= Linger:
				related = true
			}
		}
	}
	return related, false
}
