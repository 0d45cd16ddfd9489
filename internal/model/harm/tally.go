package harm

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// mostCounted bounds the distinct names of one kind in a tally, since an attacker chooses them.
	mostCounted = 10_000
	// MostListed is how many destinations an impact names in each list.
	MostListed = 100
	// mostUsers is how many users an impact names.
	mostUsers = 20
)

// Tally sums the effects of an incident's calls. Adding is exactly undone by
// subtracting, so a late span can revise any call. The zero value is ready.
type Tally struct {
	calls                            counter[record.Outcome]
	bypassed, uninspected, truncated int
	secrets                          counter[string]
	// sentTo counts calls by destination for each outcome. exposedTo counts those
	// that took a secret there, so that a flood of other names cannot hide them.
	sentTo    map[record.Outcome]*counter[string]
	exposedTo map[record.Outcome]*counter[string]
	// agents, users and destinations leave out the denials by the incident's own block.
	agents              counter[record.Agent]
	users, destinations counter[string]
	last                time.Time
}

// counter counts up to mostCounted distinct keys.
type counter[K comparable] struct {
	of map[K]int
	// overflowed is set once a key was dropped because of mostCounted.
	overflowed bool
}

func (c *counter[K]) add(n int, keys ...K) {
	for _, key := range keys {
		switch sum := c.of[key] + n; {
		case sum <= 0:
			delete(c.of, key)
		case sum == n && len(c.of) >= mostCounted:
			c.overflowed = true
		case c.of == nil:
			c.of = map[K]int{key: sum}
		default:
			c.of[key] = sum
		}
	}
}

func (c *counter[K]) include(other *counter[K]) {
	for key, n := range other.of {
		c.add(n, key)
	}
	c.overflowed = c.overflowed || other.overflowed
}

var outcomes = []record.Outcome{record.OutcomeDelivered, record.OutcomeFailed, record.OutcomeDenied}

func (t *Tally) prepare() {
	if t.sentTo != nil {
		return
	}
	t.sentTo, t.exposedTo = map[record.Outcome]*counter[string]{}, map[record.Outcome]*counter[string]{}
	for _, outcome := range outcomes {
		t.sentTo[outcome], t.exposedTo[outcome] = &counter[string]{}, &counter[string]{}
	}
}

// Add counts n calls with one effect, the last of which ended at the given time. A negative n subtracts.
func (t *Tally) Add(e *Effect, n int, end time.Time) {
	t.prepare()
	t.calls.add(n, e.Outcome)
	t.sentTo[e.Outcome].add(n, e.Destinations...)
	t.last = record.Later(t.last, end)
	if e.Bypassed {
		t.bypassed += n
	}
	if e.Truncated {
		t.truncated += n
	}
	if e.Outcome != record.OutcomeDenied {
		if t.secrets.add(n, e.Secrets...); len(e.Secrets) > 0 {
			t.exposedTo[e.Outcome].add(n, e.Destinations...)
		}
		if e.Uninspected {
			t.uninspected += n
		}
	}
	if !e.Contained {
		t.agents.add(n, e.Agent)
		t.destinations.add(n, e.Destinations...)
		if e.User != "" {
			t.users.add(n, e.User)
		}
	}
}

// Include adds all the calls of another tally.
func (t *Tally) Include(other *Tally) {
	t.prepare()
	other.prepare()
	for _, outcome := range outcomes {
		t.sentTo[outcome].include(other.sentTo[outcome])
		t.exposedTo[outcome].include(other.exposedTo[outcome])
	}
	t.calls.include(&other.calls)
	t.secrets.include(&other.secrets)
	t.agents.include(&other.agents)
	t.users.include(&other.users)
	t.destinations.include(&other.destinations)
	t.bypassed, t.uninspected, t.truncated = t.bypassed+other.bypassed, t.uninspected+other.uninspected, t.truncated+other.truncated
	t.last = record.Later(t.last, other.last)
}

// Agents returns the agents that made the calls, in order of name.
func (t *Tally) Agents() []record.Agent {
	return slices.SortedFunc(maps.Keys(t.agents.of), func(a, b record.Agent) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Environment, b.Environment))
	})
}

// Users counts the distinct users.
func (t *Tally) Users() int { return len(t.users.of) }

// Destinations counts the distinct destinations, except those seen only in calls that the incident's own block denied.
func (t *Tally) Destinations() int { return len(t.destinations.of) }

// OnlyDenied reports whether there have been calls to a destination, and all were denied.
func (t *Tally) OnlyDenied(to string) bool {
	t.prepare()
	calls := func(outcome record.Outcome) int { return t.sentTo[outcome].of[to] }
	return calls(record.OutcomeDenied) > 0 && calls(record.OutcomeDelivered)+calls(record.OutcomeFailed) == 0
}

// Impact returns the figures. They do not depend on the order in which the calls came.
func (t *Tally) Impact() record.Impact {
	t.prepare()
	im := record.Impact{
		Delivered: t.calls.of[record.OutcomeDelivered], Denied: t.calls.of[record.OutcomeDenied], Failed: t.calls.of[record.OutcomeFailed],
		Bypassed: t.bypassed, Uninspected: t.uninspected, Secrets: sorted(t.secrets.of),
		Complete: t.truncated == 0 && !t.agents.overflowed && !t.users.overflowed && !t.secrets.overflowed,
	}
	users := sorted(t.users.of)
	im.Users = record.Names{Names: users[:min(len(users), mostUsers)], Count: len(users)}
	if !t.last.IsZero() {
		im.LastSeen = new(t.last)
	}

	// A destination's rank is that of the gravest call to it: with a secret before
	// without, and then in the order of outcomes.
	ranks, lists := map[string]int{}, []*record.Names{&im.DeliveredTo, &im.FailedTo, &im.DeniedTo}
	for i, outcome := range outcomes {
		own := map[string]int{}
		for to := range t.sentTo[outcome].of {
			own[to] = len(outcomes) + i
		}
		for to := range t.exposedTo[outcome].of {
			own[to] = i
		}
		for to, rank := range own {
			if best, ok := ranks[to]; !ok || rank < best {
				ranks[to] = rank
			}
		}
		*lists[i], im.Complete = gravest(own), im.Complete && !t.sentTo[outcome].overflowed
	}
	all := gravest(ranks)
	im.Destinations, im.DestinationCount = all.Names, all.Count
	return im
}

func sorted(set map[string]int) []string {
	names := slices.AppendSeq([]string{}, maps.Keys(set))
	slices.Sort(names)
	return names
}

// gravest lists destinations by rank. Within a rank, rarer domains come first, so that many addresses at one domain
// cannot push a lone one off a short list.
func gravest(ranks map[string]int) record.Names {
	domain := func(to string) string { return to[strings.LastIndexByte(to, '@')+1:] }
	sharing := map[string]int{}
	for to := range ranks {
		sharing[domain(to)]++
	}
	names := sorted(ranks)
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Or(ranks[a]-ranks[b], sharing[domain(a)]-sharing[domain(b)]) })
	return record.Names{Names: slices.Clone(names[:min(len(names), MostListed)]), Count: len(names)}
}
