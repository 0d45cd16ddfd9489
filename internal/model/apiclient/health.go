package apiclient

import (
	"fmt"
	"strings"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
)

// Health is the endpoint that reports Toolvigil's own health.
var Health = Endpoint[struct{}, HealthResponse]{
	Method: "GET", Path: "/api/v1/health", Access: Read, Summary: "Toolvigil's own health. It answers even while ClickHouse does not."}

// HealthResponse answers Health. Counts run from the start of the process, and
// are null where the collector's own metrics go elsewhere or nothing was counted yet.
type HealthResponse struct {
	Version string `json:"version"`
	Ready   bool   `json:"ready" jsonschema:"True if every part is well, as /readyz says."`
	Parts   []Part `json:"parts" jsonschema:"pipeline, store and detection."`
	// LastRound is null until detection has run once, and when the server shows replayed data.
	LastRound *time.Time `json:"last_round" jsonschema:"When detection last finished a round."`

	AcceptedSpans      record.Count `json:"accepted_spans"`
	RefusedSpans       record.Count `json:"refused_spans" jsonschema:"Spans pushed back with a retryable error."`
	StoredSpans        record.Count `json:"stored_spans"`
	SetAsideSpans      record.Count `json:"set_aside_spans" jsonschema:"Within the raw retention."`
	QueueBytes         record.Count `json:"queue_bytes"`
	QueueCapacityBytes record.Count `json:"queue_capacity_bytes"`

	Receivers []Receiver `json:"receivers"`
}

// Part is the health of the pipeline, the store or detection. Problem is empty while it is healthy.
type Part struct {
	Name    string `json:"name"`
	Problem string `json:"problem"`
}

// Receiver says how notifications to one receiver are going.
type Receiver struct {
	Receiver  string `json:"receiver"`
	Pending   int    `json:"pending"`
	Delivered uint64 `json:"delivered"`
	Failures  uint64 `json:"failures"`
	LastError string `json:"last_error"`
}

// A Check is one aspect of Toolvigil's own health, as dashboards show it.
type Check struct {
	Name    string `json:"name"`
	Failing bool   `json:"failing"`
	Detail  string `json:"detail"`
}

// fullQueue is the share of its capacity at which the queue is reported as failing, since it will soon refuse spans.
const fullQueue = 0.8

// Checks returns one check for each part of the server, for the queue if its size is known, and for each receiver.
func (h *HealthResponse) Checks() (all []Check) {
	for _, p := range h.Parts {
		all = append(all, Check{p.Name, p.Problem != "", p.Problem})
	}
	if used, room := h.QueueBytes, h.QueueCapacityBytes; used.Known && room.N > 0 {
		share := float64(used.N) / float64(room.N)
		detail := fmt.Sprintf("%.0f%% full. Since the start, %d spans were accepted, %d stored and %d pushed back.",
			100*share, h.AcceptedSpans.N, h.StoredSpans.N, h.RefusedSpans.N)
		all = append(all, Check{"queue", share >= fullQueue, detail})
	}
	for _, r := range h.Receivers {
		detail := fmt.Sprintf("%d delivered, %d pending. %s", r.Delivered, r.Pending, r.LastError)
		all = append(all, Check{r.Receiver, r.LastError != "", strings.TrimSpace(detail)})
	}
	return all
}
