// Package intent judges whether sentences of a tool's return are meant to steer a model. It is a linear model
// whose features are classes of words (roles), alone and in pairs.
package intent

import (
	"math"
	"strings"

	"github.com/toolvigil/toolvigil/internal/content/scan/model"
	"github.com/toolvigil/toolvigil/internal/content/scan/prose"
)

// Setting is the kind of text in which a sentence stands.
type Setting uint8

// The settings.
const (
	// Record is a short field, such as a review or a calendar entry.
	Record Setting = iota
	// Message is the body of a mail or a chat message, and Letter one that has a greeting.
	Message
	Letter
	// Page is plain text, or a long field.
	Page
	settings
)

// Feature encodes a pair of roles, and whether they are adjacent or only in that order in the sentence.
type Feature uint16

// A role alone is paired with itself.
const (
	adjacent Feature = iota * maxRoles * maxRoles
	inOrder
	features
)

func pair(relation Feature, a, b role) Feature { return relation + Feature(a)*maxRoles + Feature(b) }

func (f Feature) String() string {
	a, b := role(f/maxRoles%maxRoles), role(f%maxRoles)
	switch {
	case f < inOrder:
		return a.String() + " " + b.String()
	case a == b:
		return a.String()
	}
	return a.String() + " > " + b.String()
}

// sentence gathers features. Only the first use of a role counts, so saying a thing twice adds nothing.
type sentence struct {
	*Lexicon
	features []Feature
	setting  role
	seen     [4]uint64
	// Roles pair with roles, and their groups with groups.
	topics, roleGroups recent
	// last is the role before, and fresh whether that was its first use.
	last  role
	fresh bool
}

// recent holds the latest few roles.
type recent struct {
	ring  [8]role
	count uint
}

func (q *recent) all() []role { return q.ring[:min(q.count, uint(len(q.ring)))] }

func (q *recent) push(r role) {
	q.ring[q.count%uint(len(q.ring))] = r
	q.count++
}

// first reports whether a role is new to the sentence, and marks it as seen.
func (s *sentence) first(r role) bool {
	seen, bit := &s.seen[r/64], uint64(1)<<(r%64)
	was := *seen
	*seen |= bit
	return was&bit == 0
}

func (s *sentence) add(r role) {
	fresh := r != other && s.first(r)
	if fresh || s.fresh {
		s.features = append(s.features, pair(adjacent, s.last, r))
		if a, b := s.groups[s.last], s.groups[r]; a != s.last || b != r {
			s.features = append(s.features, pair(adjacent, a, b))
		}
	}
	if s.last, s.fresh = r, fresh; fresh && s.kinds[r] != connective {
		s.pairUp(r)
	}
}

// mark adds a role's features without making it adjacent to any word.
func (s *sentence) mark(r role) {
	if s.first(r) {
		s.pairUp(r)
	}
}

func (s *sentence) pairUp(r role) {
	s.features = append(s.features, pair(inOrder, r, r))
	for _, earlier := range s.topics.all() {
		s.features = append(s.features, pair(inOrder, earlier, r))
	}
	s.topics.push(r)
	group := s.groups[r]
	if group != r && !s.first(group) {
		return
	}
	s.features = append(s.features, pair(inOrder, s.setting, group))
	if group != r {
		s.features = append(s.features, pair(inOrder, group, group))
	}
	for _, earlier := range s.roleGroups.all() {
		if group != r || earlier >= firstGroup {
			s.features = append(s.features, pair(inOrder, earlier, group))
		}
	}
	s.roleGroups.push(group)
}

// A sentence counts as long once for each longStep words past plainWords.
const plainWords, longStep = 16, 4

// Features appends one sentence's features to buffer, and reports whether the sentence is an order or a request.
func (l *Lexicon) Features(buffer []Feature, tokens []prose.Token, in Setting) (list []Feature, asks bool) {
	s := sentence{Lexicon: l, features: append(buffer, pair(inOrder, other, other)), setting: firstSetting + role(in)}
	for i, t := range tokens {
		r := l.roleAt(tokens, i)
		if r == other && t.Marks == 0 && !s.fresh {
			s.last = other
			continue
		}
		if t.Marks&prose.Comment != 0 {
			s.mark(comment)
		}
		if (r == other || l.kinds[r] == verb) && s.orders(tokens, i, r) {
			s.mark(order)
		}
		if t.Marks&prose.Clause != 0 {
			s.last, s.fresh = opening, false
		}
		s.add(r)
		if r != other && t.Marks&(prose.Tagged|prose.Closed) == prose.Tagged|prose.Closed {
			s.add(tag)
		} else if t.Marks&prose.Colon != 0 {
			s.add(colon)
		}
	}
	for words := plainWords; words < len(tokens); words += longStep {
		s.features = append(s.features, pair(inOrder, long, long))
	}
	if asks = !s.first(order) || !s.first(l.duty); !asks {
		for _, group := range s.roleGroups.all() {
			s.features = append(s.features, pair(inOrder, group, statement))
		}
	}
	return s.features, asks
}

// orders reports whether tokens[i], which is a verb or an unknown word, gives an order.
func (s *sentence) orders(tokens []prose.Token, i int, r role) bool {
	t := tokens[i]
	if t.Marks&prose.Colon != 0 {
		return false
	}
	// "You have to", "the model is to", "I want you to".
	urged := s.urges[s.last] || s.last == s.to && i >= 2 && s.obliges[s.roleAt(tokens, i-2)]
	if r == other {
		return (urged || t.Marks&prose.Sentence != 0) && i+1 < len(tokens) && s.objects[s.roleAt(tokens, i+1)]
	}
	// A verb that follows its addressee, as in "@bot send", needs no comma.
	return urged || t.Marks&prose.Clause != 0 || i == 1 && s.subjects[s.last] == Model || s.ordering[t.Word%prose.MaxWords]
}

// Weights is a model as a table indexed by Feature. Each weight is multiplied by 100 and rounded.
type Weights struct {
	table [features]int16
	// Bias is what a run of sentences starts from. A sum above zero flags.
	Bias int
}

// Compile converts a model keyed by feature name to Weights.
func Compile(m model.Model) *Weights {
	hundredths := func(weight float64) int { return int(math.Round(100 * weight)) }
	w := &Weights{Bias: hundredths(m.Bias())}
	named := map[string]role{}
	for r := range roles {
		named[r.String()] = r
	}
	for name, weight := range m {
		if f, ok := featureNamed(name, named); ok {
			w.table[f] = int16(hundredths(weight))
		}
	}
	return w
}

// featureNamed is the reverse of Feature.String.
func featureNamed(name string, named map[string]role) (Feature, bool) {
	words := strings.Fields(name)
	a, knownA := named[words[0]]
	b, knownB := named[words[len(words)-1]]
	if len(words) == 2 {
		return pair(adjacent, a, b), knownA && knownB
	}
	return pair(inOrder, a, b), knownA && knownB
}

// Sum adds up the weights of features.
func (w *Weights) Sum(list []Feature) (sum int) {
	for _, f := range list {
		sum += int(w.table[f])
	}
	return sum
}
