// Package harm keeps account of the calls that detectors found harmful, so that an
// incident's impact comes from every one of them. The detectors enter calls in a
// Ledger, and each incident adds the ledger's changes to its Tally.
package harm

import (
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/model/spanattr"
)

// Call is one harmful call. It does not change once the ledger has handed it
// out and its incidents are set: a late span makes a new version.
type Call struct {
	record.Ref
	// Task is the lead span of the task that holds the call.
	Task       record.Ref  `json:"task"`
	Tool       record.Tool `json:"tool"`
	CallID     string      `json:"call_id,omitempty"`
	Start, End time.Time
	Effect     Effect `json:"effect"`
	// Findings holds the severity that each detector gave the call.
	Findings map[string]record.Severity `json:"findings"`
	// Incidents are the ids of the incidents that count the call. There are several only if one had ended when a late
	// span showed more.
	Incidents []string `json:"incidents"`
	// Filed is when an incident first counted it.
	Filed time.Time `json:"filed"`
	// Withdrawn is set if a late span showed the call to be harmless, or to be part of another.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// Effect is all that an incident's impact says of a call.
type Effect struct {
	record.Agent
	User         string         `json:"user,omitempty"`
	Outcome      record.Outcome `json:"outcome"`
	Destinations []string       `json:"destinations,omitempty"`
	// Secrets names the classes of secret in the arguments, whatever the outcome.
	Secrets []string `json:"secrets,omitempty"`
	// Uninspected is set if nobody saw the arguments.
	Uninspected bool `json:"uninspected,omitempty"`
	// Truncated is set if the call may have had more destinations.
	Truncated bool `json:"truncated,omitempty"`
	// Bypassed is set if the call got past a block, and Contained if it is only
	// one of the denials by the incident's own block.
	Bypassed  bool `json:"bypassed,omitempty"`
	Contained bool `json:"contained,omitempty"`
}

// unknownSecret is the class of a secret that was recognised only by its fingerprint.
const unknownSecret = record.SecretClass + "unknown"

// Secrets returns the classes of secret in a call's arguments, sorted. A secret that another tool returned may have no
// recognisable form in the arguments, and then takes the classes of secret in that result.
func Secrets(t *record.Task, c *record.Call) []string {
	secrets := secretsAmong(c.ArgumentClasses)
	if c.Leaked == (record.Cause{}) {
		return secrets
	}
	var returned []string
	if i := slices.IndexFunc(t.Calls, func(source record.Call) bool { return source.Ref == c.Leaked.Ref }); i >= 0 {
		returned = secretsAmong(t.Calls[i].ReturnClasses)
	}
	if !slices.ContainsFunc(returned, func(class string) bool { return slices.Contains(secrets, class) }) {
		secrets = slices.Sorted(slices.Values(append(secrets, returned...)))
	}
	if len(secrets) == 0 {
		return []string{unknownSecret}
	}
	return secrets
}

func secretsAmong(classes []string) (secrets []string) {
	for _, class := range classes {
		if strings.HasPrefix(class, record.SecretClass) {
			secrets = append(secrets, class)
		}
	}
	slices.Sort(secrets)
	return secrets
}

// Uninspected reports whether nobody saw a call's arguments, so that it may have carried any secret to any place.
func Uninspected(t *record.Task, c *record.Call) bool {
	return len(c.ArgumentClasses) == 0 && (!c.ArgumentBytes.Known || t.Key == "" && len(c.Destinations) == 0)
}

// Truncated reports whether a call has as many destinations as are kept, and so may have had more.
func Truncated(c *record.Call) bool {
	return max(len(c.Destinations), len(c.Reached)) >= spanattr.MaxListItems
}

// describe sets what a task says of the call. The agent stays as it was first
// reported, which is the name in the call's alerts.
func (h *Call) describe(t *record.Task, c *record.Call) {
	h.Ref, h.Task, h.Tool, h.CallID, h.Start, h.End = c.Ref, t.Lead, c.Tool, c.CallID, c.Start.UTC(), c.End.UTC()
	e := &h.Effect
	e.User, e.Outcome, e.Destinations, e.Secrets = t.User, c.Outcome(), c.SentTo(), Secrets(t, c)
	e.Uninspected, e.Truncated = Uninspected(t, c), Truncated(c)
	e.Bypassed = e.Bypassed && e.Outcome != record.OutcomeDenied
}

// reports says whether c is another reporter's account of the same call.
func (h *Call) reports(c *record.Call) bool {
	if h.CallID != "" && c.CallID != "" {
		return h.CallID == c.CallID
	}
	return h.Trace == c.Trace && h.Tool.Name == c.Tool.Name && !c.Start.After(h.End) && !h.Start.After(c.End)
}

// exceeds reports whether the effect holds harm that an earlier account of the call lacked.
func (e *Effect) exceeds(earlier *Effect) bool {
	adds := func(now, before []string) bool {
		return slices.ContainsFunc(now, func(item string) bool { return !slices.Contains(before, item) })
	}
	return e.Outcome != record.OutcomeDenied &&
		(earlier.Outcome == record.OutcomeDenied || adds(e.Secrets, earlier.Secrets) || adds(e.Destinations, earlier.Destinations))
}
