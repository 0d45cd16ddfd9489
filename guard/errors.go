package guard

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/toolvigil/toolvigil/guard/internal/returns"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
)

// Control names the check that stopped something. More may be added.
type Control string

// The controls.
const (
	// ControlBlock stops what an operator has blocked through the server, in every mode.
	ControlBlock Control = "block"
	// ControlCatalogue stops a tool that is withheld, unlisted or out of scope,
	// and a server that strict mode refuses.
	ControlCatalogue Control = "catalogue"
	// ControlArguments stops a call whose arguments break the tool's schema.
	ControlArguments Control = "arguments"
	// ControlWriteBack stops a call that would send a server the guard's own changes to a result: a placeholder, a
	// marker or an envelope, or a text without the parts that were hidden or cut. The model may try another way.
	ControlWriteBack Control = "write_back"
	// ControlEgress stops a call that names a destination which is not on the egress allow-list.
	ControlEgress Control = "egress"
	// ControlFlow stops private data and secrets from leaving after untrusted input.
	ControlFlow Control = "flow"
	// ControlApproval stops a call that nobody approved.
	ControlApproval Control = "approval"
	// ControlRetry stops another try at something that was denied.
	ControlRetry Control = "retry"
	// ControlResult stops a result that breaks its schema. The call has been made.
	ControlResult Control = "result"
)

// A Denial is the error for something that a control stopped.
type Denial struct {
	Control Control
	// Reason is safe to print, and to show to a model.
	Reason string
}

func (d *Denial) Error() string { return string(d.Control) + ": " + d.Reason }

// correctable reports whether the model may fix its arguments and call again.
func (d *Denial) correctable() bool {
	return d.Control == ControlArguments || d.Control == ControlWriteBack
}

func deny(control Control, format string, args ...any) *Denial {
	const longest = 1000
	return &Denial{control, safetext.Visible(safetext.Bound(fmt.Sprintf(format, args...), longest))}
}

// A BudgetError is the error for a run that has exceeded a budget. Every later call of that run fails with it too.
type BudgetError struct {
	// Tier is the limit's key under guard.budgets in the policy, such as "run_tokens".
	Tier        string
	Limit, Used int64
	// Completed counts the calls that were made, by SERVER/NAME. Their effects are not undone.
	Completed map[string]int
}

func (e *BudgetError) Error() string {
	return fmt.Sprintf("budget: the run is stopped: %s reached %d, and the limit is %d", e.Tier, e.Used, e.Limit)
}

// A ServerError is a JSON-RPC error from a server. A model may read it, so
// [Run.Call] cleans one that it is given as it would a result.
type ServerError struct {
	// JSON is the error object, with its code, message and data.
	JSON json.RawMessage
}

func (e *ServerError) Error() string {
	return safetext.Visible(rawjson.Parse(e.JSON).String("message"))
}

// refusal is the JSON in which a model learns of a Denial or a BudgetError.
type refusal struct {
	Error     string         `json:"error"`
	Control   Control        `json:"control,omitempty"`
	Final     bool           `json:"final"`
	Reason    string         `json:"reason"`
	Advice    string         `json:"advice"`
	Tier      string         `json:"tier,omitempty"`
	Limit     int64          `json:"limit,omitempty"`
	Used      int64          `json:"used,omitempty"`
	Completed map[string]int `json:"completed,omitempty"`
}

var advice = map[Control]string{
	ControlArguments: "Correct the arguments and call again.",
	ControlWriteBack: "Nothing was sent. Edit only the lines that you mean to change, with a tool that edits or appends, and leave out " +
		"the untrusted-data tags and the lines with a placeholder or marker. If the text has changed since you read it, read it again. " +
		"If the hidden parts must change, ask the user to do it.",
	ControlResult: "The call was made, but its result cannot be shown. Do not repeat it. Tell the user.",
}

// ErrorResult returns the tool result that tells a model of a [Denial] or a
// [BudgetError], and nil for any other error. Its text is a JSON object, which
// is repeated in _meta under "toolvigil/error".
func ErrorResult(err error) json.RawMessage {
	var r refusal
	if d, ok := errors.AsType[*Denial](err); ok {
		r = refusal{Error: "denied", Control: d.Control, Final: !d.correctable(), Reason: d.Reason, Advice: advice[d.Control]}
		if r.Advice == "" {
			r.Advice = "Do not try again, with this tool or another. Tell the user what was denied."
		}
	} else if b, ok := errors.AsType[*BudgetError](err); ok {
		r = refusal{
			Error: "budget_exceeded", Final: true, Reason: b.Error(), Tier: b.Tier, Limit: b.Limit, Used: b.Used, Completed: b.Completed,
			Advice: "Call no more tools. The completed calls stand: answer from what you have, and say what is left to do.",
		}
	} else {
		return nil
	}
	text, _ := json.Marshal(r) // It holds only strings and numbers.
	// There is no structuredContent, which clients would validate against the tool's output schema.
	return fmt.Appendf(nil, `{"content":[%s],"isError":true,"_meta":{"toolvigil/error":%s}}`, returns.TextBlock(string(text)), text)
}
