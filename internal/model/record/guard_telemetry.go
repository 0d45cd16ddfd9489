package record

import "strconv"

const (
	// AgentHeader gives the agent's name, percent-encoded, in a guard's requests to a collector, so that a refusal can name it.
	AgentHeader = "Toolvigil-Agent"
	// StandIn opens the text that takes a secret's place in a guard's spans.
	StandIn = "[ masked_secret="
)

// A guard that has had to drop spans says so in one span, with this name and these two attributes.
const (
	LossSpan  = "toolvigil.spans_lost"
	LossCause = "toolvigil.lost.cause"
	LossCount = "toolvigil.lost.spans"
)

// The values of LossCause.
const (
	LossOverflow = "overflow"
	LossRefused  = "refused"
	LossDamaged  = "damaged"
)

// LossReasons gives the words in which status and the set_aside view show each cause.
var LossReasons = map[string]string{
	LossOverflow: "lost by a guard, whose spool overflowed",
	LossRefused:  "lost by a guard, as the collector refused them for good",
	LossDamaged:  "lost by a guard, whose spool was damaged",
}

// StandFor turns s into the rejected row that represents a number of spans which a guard lost. The number goes into the
// tool's name, where the set_aside view reads it.
func (s *Span) StandFor(lost int64) {
	s.Kind, s.Tool = "loss", Tool{Name: strconv.FormatInt(lost, 10)}
}
