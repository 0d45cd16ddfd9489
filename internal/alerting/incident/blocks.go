package incident

import (
	"regexp"
	"slices"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/blocking"
	"github.com/toolvigil/toolvigil/internal/model/detector"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Target returns what to block to contain an incident: the suspect, or failing that the tool that sent data out, for
// the agent that called it. It never returns a canary, since blocking one would only hide the next attack.
func Target(inc *record.Incident) record.Target {
	if inc.Suspect.Name != "" {
		return record.Target{Tool: inc.Suspect.Name, Server: inc.Suspect.Server}
	}
	for _, a := range inc.Alerts {
		if detector.Named(a.Detector).Stage == record.StageExfiltration && a.Tool.Name != "" {
			return record.Target{Tool: a.Tool.Name, Server: a.Server, Agent: a.Agent.Name}
		}
	}
	return record.Target{}
}

// Concerns reports whether a block stops something that the incident is about.
func Concerns(inc *record.Incident, target record.Target) bool {
	return slices.ContainsFunc(inc.Alerts, func(a record.Alert) bool {
		return blocking.Stops(target,
			blocking.Call{Agent: a.Agent.Name, Tool: a.Tool, Digest: a.Digest, Destinations: inc.Impact.Destinations}) ||
			blocking.Stops(target, blocking.Call{Agent: a.Agent.Name, Tool: inc.Suspect})
	})
}

var namedIncident = regexp.MustCompile(`\bincident ([0-9a-f]{12})\b`)

// NamedBy returns the id of the incident that a block gives as its reason, as the command in a page does, or "".
func NamedBy(block *record.Block) string {
	if found := namedIncident.FindStringSubmatch(block.Reason); found != nil {
		return found[1]
	}
	return ""
}

// NoteBlock records that a block was placed or lifted, on each incident in the tracker
// that it concerns. From then on the block's denials belong to those incidents.
func (t *Tracker) NoteBlock(block *record.Block, action record.Action) Changes {
	for _, d := range t.adoptBlock(block) {
		if len(d.Actions) < maxActions {
			d.Actions = append(d.Actions, action)
		}
	}
	return t.collect(action.At)
}

func (t *Tracker) adoptBlock(block *record.Block) (holders []*tracked) {
	named := t.find(NamedBy(block))
	for _, d := range t.incidents {
		if d.MergedInto != "" || d != named && !slices.Contains(d.Blocks, block.ID) && !Concerns(&d.Incident, block.Target) {
			continue
		}
		// Within its environment, the incident that the block names takes all its denials.
		if t.touched[d], holders = true, append(holders, d); named == nil || d == named || d.environment() != named.environment() {
			d.Blocks = union(d.Blocks, []string{block.ID})
		}
	}
	return holders
}

// deniedByBlock reports whether a block stopped the alert's calls.
func deniedByBlock(a record.Alert) bool { return a.Block != "" && a.Detector != "block_bypass" }

// isOwnBlock reports whether an alert only records denials by the incident's own block. Such an alert has severity
// info, and links no other alerts to the incident.
func (d *tracked) isOwnBlock(a record.Alert) bool {
	return deniedByBlock(a) && a.Severity == record.Info
}

// blockHolder returns the incident whose block denied the alert's calls, even if it has ended. A canary or hijack
// alert unlike any in that incident gets nil, so that it can page.
func (t *Tracker) blockHolder(now time.Time, a record.Alert) *tracked {
	if !deniedByBlock(a) {
		return nil
	}
	known := func(old record.Alert) bool {
		return old.Detector == a.Detector && old.Environment == a.Environment && old.Tool == a.Tool &&
			(blamedBy(a).Name == "" || blamedBy(a) == blamedBy(old))
	}
	// Denials in another environment get their own incident while this one is open, and join this one once it has
	// ended.
	var own, ended []*tracked
	for _, d := range t.incidents {
		switch {
		case d.MergedInto != "" || !slices.Contains(d.Blocks, a.Block) ||
			detector.Named(a.Detector).Compromised && !slices.ContainsFunc(d.Alerts, known):
		case d.environment() == a.Environment:
			own = append(own, d)
		case d.ResolvedAt != nil:
			ended = append(ended, d)
		}
	}
	if live := slices.DeleteFunc(slices.Clone(own), func(d *tracked) bool { return !d.live(now) }); len(live) > 0 {
		own = live
	}
	for _, holders := range [][]*tracked{own, ended} {
		if len(holders) > 0 {
			return slices.MaxFunc(holders, byAge)
		}
	}
	return nil
}

// environment returns the environment of the incident's first alert.
func (d *tracked) environment() string { return d.Alerts[0].Environment }
