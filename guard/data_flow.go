package guard

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/guard/internal/returns"
	"github.com/toolvigil/toolvigil/guard/internal/writeback"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// The checks in this file run with Run.mu held.

// maxDestinations is the most destinations that are extracted from one call. A call that reaches it may have more,
// unchecked.
const maxDestinations = 64

// unlisted returns the call's destinations that are not on the allow-list.
func (a *attempt) unlisted() []string {
	return slices.DeleteFunc(slices.Clone(a.destinations), a.rules.policy.Egress.Allows)
}

func (r *Run) checkEgress(a *attempt) *Denial {
	if !a.rules.policy.Egress.Restricts() || !a.can.MaySend() {
		return nil
	}
	if unlisted := a.unlisted(); len(unlisted) > 0 {
		return deny(ControlEgress, "%s is not on the egress allow-list", unlisted[0])
	}
	if len(a.destinations) >= maxDestinations {
		return deny(ControlEgress, "the call names too many destinations to check")
	}
	return nil
}

// checkFlow keeps secrets and private data from leaving once the run has read untrusted input. For private data
// it goes by what the run has read and not by the arguments, since a model can reword or encode data at will.
func (r *Run) checkFlow(a *attempt) *Denial {
	if len(r.untrusted) == 0 || !a.can.MaySend() {
		return nil
	}
	if len(a.secrets) > 0 && !a.rules.allowsSecrets(a.tool) && !r.savesOwnSecrets(a) {
		return deny(ControlFlow, "a secret cannot go to %s after untrusted input from %s", a.tool, toolList(r.untrusted)[0])
	}
	// Data sent back to the server that it came from is no leak, unless the call names a destination or the policy
	// declares that the tool sends data out.
	sameServer := !a.can.Any(record.Declared) && len(a.destinations) == 0
	leaving := maps.Clone(r.private)
	maps.DeleteFunc(leaving, func(source record.Tool, _ time.Time) bool {
		return sameServer && source.Server == a.tool.Server || a.rules.allowsFlow(source, a.tool)
	})
	if len(leaving) == 0 {
		return nil
	}
	return deny(ControlFlow, "private data from %s cannot go to %s after untrusted input from %s (the operator can declare the "+
		"tools' capabilities, or add a rule to guard.flows)", toolList(leaving)[0], a.tool, toolList(r.untrusted)[0])
}

// savesOwnSecrets reports whether a call only writes secrets that the model supplied to a local file, such as a
// test fixture or a new .env. A secret that a tool returned does not qualify, unless the server being called
// returned it unmasked or first got it from the model.
func (r *Run) savesOwnSecrets(a *attempt) bool {
	server := a.rules.approved(a.tool.Server)
	if a.can.Any(record.Declared) || len(a.destinations) > 0 || server != nil && server.URL != "" {
		return false
	}
	taken := slices.DeleteFunc(slices.Clone(a.known), func(s string) bool { return slices.Contains(r.exchanged, digest(a.tool.Server, s)) })
	return writeback.Call{Tool: a.tool, Arguments: a.document}.OnlyWritesFile() && len(returns.Occurrences(a.document.Text, taken)) == 0
}

// rememberSecrets records the secrets of a call that has been answered, for the flow checks of later calls.
func (r *Run) rememberSecrets(a *attempt) {
	const most = 256
	add := func(list *[]string, value string) {
		if !slices.Contains(*list, value) {
			*list = append((*list)[max(0, len(*list)-most+1):], strings.Clone(value))
		}
	}
	for _, secret := range a.secrets[:min(len(a.secrets), most)] {
		add(&r.exchanged, digest(a.tool.Server, secret))
	}
	for _, secret := range a.returned.Distinctive[:min(len(a.returned.Distinctive), most)] {
		if add(&r.secrets, secret); !*a.rules.Returns.MaskSecrets {
			add(&r.exchanged, digest(a.tool.Server, secret))
		}
	}
}

// toolList returns the tools in the sets as SERVER/NAME, sorted and without repeats.
func toolList(sources ...map[record.Tool]time.Time) (list []string) {
	for _, set := range sources {
		for tool := range set {
			list = append(list, tool.String())
		}
	}
	slices.Sort(list)
	return slices.Compact(list)
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return string(sum[:])
}

// retryKeys returns digests by which a later call is recognised as a retry of this one. Of a denied
// call only the longest value counts, since the others may be as common as a folder's name.
func (a *attempt) retryKeys(longestOnly bool) []string {
	const shortest = 8
	retryKeys := []string{digest("call", a.tool.String(), rawjson.Canonical(a.arguments))}
	for _, to := range a.unlisted() {
		retryKeys = append(retryKeys, digest("to", to))
	}
	var values []string
	for _, f := range a.document.Fields {
		if value := a.document.Value(f); len(value) >= shortest && !a.rules.policy.Egress.Allows(value) {
			values = append(values, value)
		}
	}
	if longestOnly && len(values) > 0 {
		values = []string{slices.MaxFunc(values, func(x, y string) int { return len(x) - len(y) })}
	}
	for _, value := range values {
		retryKeys = append(retryKeys, digest("value", value))
	}
	return retryKeys
}

// checkRetry denies a call that writes or sends if it repeats a denied one, or if the run has had too many denials.
func (r *Run) checkRetry(a *attempt) *Denial {
	acts := a.can.MaySend() || a.can.Any(record.Write|record.Destructive) || r.needsApproval(a)
	switch {
	case r.denials == 0 || !acts:
		return nil
	case r.denials >= int(*a.rules.MaxDenials):
		return deny(ControlRetry, "after %d denials, this run can no longer write or send", max(*a.rules.MaxDenials, 1))
	case slices.ContainsFunc(a.retryKeys(false), func(key string) bool { return r.denied[key] }):
		return deny(ControlRetry, "this repeats a call that was denied")
	}
	return nil
}

// recordDenial counts a denial. Unlike the checks, it takes the lock itself.
func (r *Run) recordDenial(a *attempt, d *Denial) {
	// A call to a withheld tool does not count: doing the same work with an approved tool is what the operator wants.
	if d.Control == ControlCatalogue {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.denials++; r.denials < int(*a.rules.MaxDenials) {
		for _, key := range a.retryKeys(true) {
			r.denied[key] = true
		}
	}
}
