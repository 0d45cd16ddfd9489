package store

import (
	"errors"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// ErrOverBudget ends a read that would exceed its SpanBudget. What was read until then is returned with it.
var ErrOverBudget = errors.New("too many spans to hold at once")

// A SpanBudget is how many more spans a reader may hold in memory.
type SpanBudget int

// Take subtracts spans from the budget, and returns ErrOverBudget if it is exceeded.
func (r *SpanBudget) Take(spans int) error {
	if *r -= SpanBudget(spans); *r < 0 {
		return ErrOverBudget
	}
	return nil
}

// bytesPerSpan is about what a span without text takes while it is assembled. One
// with much text or many fingerprints counts as several.
const bytesPerSpan = 2048

// SizeOf returns what a span costs of a SpanBudget: one, or more if it has much text or many fingerprints.
func SizeOf(s *record.Span) int {
	return 1 + (textBytes(&s.Report)+8*countPrints(&s.Prints))/bytesPerSpan
}

func textBytes(r *record.Report) int {
	const perItem = 16
	n := len(r.Arguments) + len(r.Excerpt) + len(r.Reason)
	for _, list := range [...][]string{r.Destinations, r.Rules, r.ReturnClasses, r.ArgumentClasses} {
		for _, item := range list {
			n += perItem + len(item)
		}
	}
	return n
}

func countPrints(p *record.Prints) int {
	return len(p.Prompt) + len(p.Arguments) + len(p.Bait) + len(p.Returned) + len(p.SecretsReturned) + len(p.SecretsSent)
}

// Size returns what the row costs of a SpanBudget.
func (t *TaskRow) Size() int {
	text := 0
	for i := range t.Calls {
		text += textBytes(&t.Calls[i].Report)
	}
	return max(1, len(t.Traces), len(t.Calls)+len(t.ModelCalls)+text/bytesPerSpan)
}
