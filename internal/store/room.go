package store

import (
	"errors"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// ErrNoRoom ends a read that would not fit. What was read until then comes with it.
var ErrNoRoom = errors.New("too many spans to hold at once")

// Room is how many more spans a reader may hold.
type Room int

// Take makes room for so many spans, or returns ErrNoRoom.
func (r *Room) Take(spans int) error {
	if *r -= Room(spans); *r < 0 {
		return ErrNoRoom
	}
	return nil
}

// bytesPerSpan is about what a span without text takes while it is assembled. One
// with much text or many fingerprints counts as several.
const bytesPerSpan = 2048

// SizeOf returns how many spans one counts as.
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

// Size returns how many spans the row counts as.
func (t *TaskRow) Size() int {
	text := 0
	for i := range t.Calls {
		text += textBytes(&t.Calls[i].Report)
	}
	return max(1, len(t.Traces), len(t.Calls)+len(t.ModelCalls)+text/bytesPerSpan)
}
