package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/content/catalogue"
	"github.com/toolvigil/toolvigil/internal/model/policy"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// An Approver asks a person about one call. It returns their name if they
// approve, and an error that says why not otherwise. The context ends when the
// request expires.
type Approver func(context.Context, Approval) (name string, err error)

// An Approval is a request to make one call, once, with exactly these arguments.
type Approval struct {
	Server, Tool string
	// Action says what the operator declared that the tool does.
	Action string
	// Arguments is whole, with secrets masked and invisible characters escaped.
	Arguments json.RawMessage
	// Sources are the untrusted and the private tools that the run has read.
	Sources []string
	// Destinations are the hosts and recipients that the arguments name.
	Destinations []string
	Expires      time.Time
}

// String returns the request as a person should see it.
func (a Approval) String() string {
	list := func(items []string) string { return safetext.Visible(cmp.Or(strings.Join(items, ", "), "none")) }
	return fmt.Sprintf("Toolvigil: allow this call to %s?\nAction: %s\nData read from: %s\nDestination: %s\nArguments: %s",
		safetext.Visible(record.Tool{Server: a.Server, Name: a.Tool}.String()), a.Action, list(a.Sources), list(a.Destinations), a.Arguments)
}

var actions = []struct {
	can   record.Capabilities
	words string
}{
	{record.Destructive, "makes a change that cannot be undone"},
	{record.External, "can send data out"},
	{record.Write, "makes a change"},
}

func (r *Run) needsApproval(a *attempt) bool {
	if a.approval != "" {
		return a.approval == policy.ApprovalAlways
	}
	return a.can.Any(record.Declared) && a.can.Any(record.Destructive|record.External) || a.can.Any(record.Write) && len(r.untrusted) > 0
}

func (r *Run) approval(a *attempt) *Approval {
	var does []string
	for _, action := range actions {
		if a.can.Any(action.can) {
			does = append(does, action.words)
		}
	}
	arguments := jsontext.Value(a.maskedArguments(a.mask))
	_ = arguments.Compact(jsontext.AllowInvalidUTF8(true)) // So that padding cannot push a value out of sight.
	return &Approval{
		Server: a.tool.Server, Tool: a.tool.Name, Action: cmp.Or(strings.Join(does, ", "), "needs approval by policy"),
		Arguments: catalogue.EscapeInvisible(arguments), Sources: toolList(r.untrusted, r.private), Destinations: a.destinations,
		Expires: time.Now().Add(a.rules.ApprovalTimeout),
	}
}

func (r *Run) ask(ctx context.Context, a *attempt, request Approval) error {
	name, err := "", errors.New("there is nobody to ask")
	if r.options.Approve != nil {
		ctx, cancel := context.WithDeadline(ctx, request.Expires)
		defer cancel()
		name, err = r.options.Approve(ctx, request)
	}
	if !time.Now().Before(request.Expires) {
		err = errors.New("the request expired")
	}
	if err != nil {
		return deny(ControlApproval, "a call to %s needs approval, and %v", a.tool, err)
	}
	a.decision, a.approver = record.Approved, name
	return nil
}
