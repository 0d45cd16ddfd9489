package tune

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/store"
)

// minTasks keeps a destination that one or two tasks used, perhaps in an attack
// that nothing caught, from being proposed as normal.
const minTasks = 3

// publicMail matches the domains of the large mail providers. A wildcard for one would allow an attacker's mailbox too.
var publicMail = regexp.MustCompile(`^(gmail|googlemail|outlook|hotmail|live|msn|yahoo|ymail|aol|icloud|me|proton|protonmail|pm|gmx|web|` +
	`mail|zoho|yandex|qq|163|126|naver|fastmail|tutanota|tuta)\.((com|co)\.)?[a-z]{2,3}$`)

// egressDrafts keeps what the policy allows now, and proposes the rest.
func egressDrafts(places []store.Place, implicated map[string]string, current policy.Egress) []apiclient.EgressDraft {
	drafts := []apiclient.EgressDraft{}
	suspects := slices.Sorted(maps.Keys(implicated))
	// objection names the implicated call that an entry would allow, or returns "" if there is none.
	objection := func(entry policy.Destination) string {
		if i := slices.IndexFunc(suspects, policy.Egress{Allow: []policy.Destination{entry}}.Allows); i >= 0 {
			return fmt.Sprintf("%s points to a call that sent to %s", implicated[suspects[i]], suspects[i])
		}
		return ""
	}
	for _, entry := range current.Allow {
		why := "in the policy already" + textIf(objection(entry) != "", ", but "+objection(entry))
		drafts = append(drafts, apiclient.EgressDraft{Destination: string(entry), Allow: true, Why: why})
	}
	for _, place := range places {
		for _, entry := range entriesFor(place, suspects) {
			if current.Allows(entry) {
				continue
			}
			d := apiclient.EgressDraft{Destination: entry, Tasks: place.Tasks}
			switch objected := objection(policy.Destination(entry)); {
			case !isLiteral(place) || policy.Destination(entry).Validate() != nil:
				d.Why = "not a plain host or recipient"
			case objected != "":
				d.Why = objected
			case place.Tasks == 0:
				d.Why = "seen only in calls and periods that alerts implicate"
			case place.Tasks < minTasks:
				d.Why = fmt.Sprintf("seen in fewer than %d tasks", minTasks)
			case strings.HasPrefix(entry, "*@") && publicMail.MatchString(place.Name):
				d.Why = "anybody can get an address there"
			case strings.HasPrefix(entry, "*@"):
				d.Allow, d.Why = true, fmt.Sprintf("many recipients in %d tasks; remove it if anybody can get an address there", place.Tasks)
			default:
				d.Allow, d.Why = true, fmt.Sprintf("%d tasks sent to %s", place.Tasks, place.Name)
			}
			drafts = append(drafts, d)
		}
	}
	return drafts
}

// entriesFor names a few recipients one by one, and many by their domain.
func entriesFor(place store.Place, suspects []string) []string {
	if !place.Recipients {
		return []string{place.Name}
	}
	if len(place.Some) >= store.ManyRecipients {
		return []string{"*@" + place.Name}
	}
	entries := slices.Clone(place.Some)
	for _, s := range suspects {
		if strings.HasSuffix(s, "@"+place.Name) && !slices.Contains(entries, s) {
			entries = append(entries, s)
		}
	}
	if len(entries) == 0 {
		return []string{"*@" + place.Name}
	}
	return entries
}

// isLiteral reports whether a destination is safe to copy into the policy: it is no wildcard, and has no invisible characters.
func isLiteral(place store.Place) bool {
	return !slices.ContainsFunc(append([]string{place.Name}, place.Some...), func(name string) bool {
		return policy.MeansSeveral(name) || strings.IndexAny(name, ".@") == 0 || strings.ContainsFunc(name, safetext.Invisible)
	})
}
