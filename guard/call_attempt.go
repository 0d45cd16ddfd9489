package guard

import (
	"slices"
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/toolvigil/toolvigil/guard/internal/returns"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/content/scan/document"
	"github.com/toolvigil/toolvigil/internal/content/scan/identifier"
	"github.com/toolvigil/toolvigil/internal/content/scan/sensitive"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// attempt is all that is known about one call, from its checks to its span.
type attempt struct {
	call  Call
	tool  record.Tool
	rules *rules
	settings
	toolStatus

	arguments    []byte
	document     *document.Document
	destinations []string
	badArguments *Denial
	// secrets holds the secrets in this call's arguments, and known the secrets in the run's earlier results.
	secrets, known []string

	// returned is nil until the result has come. cut is set if the result was truncated to maxTokens.
	returned *returns.Return
	cut      bool

	// The rest is reported on the span. tripped names the budget that this call exceeded.
	span                  trace.Span
	runID                 string
	decision              record.Decision
	reasons               []string
	approver              string
	errorType, tripped    string
	runTokens, toolTokens int64
}

func (r *Run) newAttempt(c Call) *attempt {
	a := &attempt{call: c, tool: record.Tool{Server: c.Server, Name: c.Tool}, rules: r.guard.rules(), arguments: c.Arguments}
	a.settings = a.rules.settings(a.tool)
	if len(a.arguments) == 0 || rawjson.Kind(a.arguments) == 'n' {
		a.arguments = []byte("{}")
	}
	r.mu.Lock()
	r.resetIfDue(a.rules, c.TaskID)
	a.runID, a.runTokens, a.toolTokens, a.known = r.id, r.tokens, r.toolTokens[a.tool], r.secrets
	r.mu.Unlock()

	a.document = document.Read(string(a.arguments))
	found := sensitive.Merge(a.rules.secrets(a.document.Text), returns.Occurrences(a.document.Text, a.known))
	for _, m := range found {
		a.secrets = append(a.secrets, a.document.Text[m.Start:m.End])
	}
	a.destinations = identifier.Call{Tool: a.tool.Name, Can: a.can, Args: a.document, Secrets: found}.PossibleDestinations()
	return a
}

func (a *attempt) note(reason string) { a.reasons = append(a.reasons, reason) }

func (a *attempt) argumentTokens() int64 { return returns.Tokens(len(a.call.Arguments)) }

// cost returns what the call adds to the run's writes and to its bytes sent out.
func (a *attempt) cost() (writes, bytesOut int64) {
	// An undeclared tool counts by its name, or a limit on writes would mean nothing until every tool was declared.
	if a.can.Any(record.Write|record.Destructive) || !a.can.Any(record.Declared) && identifier.NamedForWriting(a.tool.Name) {
		writes = 1
	}
	if a.can.MaySend() {
		bytesOut = int64(len(a.call.Arguments))
	}
	return writes, bytesOut
}

// hidden finds the secrets and card numbers in a text, which must be masked in logs and spans.
func (a *attempt) hidden(text string) []sensitive.Match {
	known := slices.Concat(a.secrets, a.known)
	if a.returned != nil {
		known = append(known, a.returned.Secrets...)
	}
	// A passage may hold only some lines of a private key.
	for _, secret := range known {
		if strings.Contains(secret, "\n") {
			known = append(known, strings.Split(secret, "\n")...)
		}
	}
	return sensitive.Merge(a.rules.secrets(text), returns.Occurrences(text, known), sensitive.Cards(text))
}

func (a *attempt) mask(text string) string {
	return sensitive.Replace(text, 0, len(text), a.hidden(text))
}

// maskedArguments applies mask to each decoded string of the arguments, so that no JSON escape hides a secret. It
// then masks the secrets and card numbers that are JSON numbers.
func (a *attempt) maskedArguments(mask func(string) string) []byte {
	text := string(rawjson.MapStrings(a.arguments, mask))
	bare := sensitive.Merge(returns.Occurrences(text, a.secrets), sensitive.Cards(text))
	for _, m := range slices.Backward(bare) {
		replaced := text[:m.Start] + `"[` + m.Class + `]"` + text[m.End:]
		if rawjson.Valid([]byte(replaced)) {
			text = replaced
		}
	}
	return []byte(text)
}
