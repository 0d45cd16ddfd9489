package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/toolvigil/toolvigil/guard/internal/returns"
	"github.com/toolvigil/toolvigil/internal/base/rawjson"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A Call is a model's request to use a tool.
type Call struct {
	// Server and Tool name the tool, as it was given to [Guard.List].
	Server, Tool string
	// Arguments is a JSON object, or empty.
	Arguments json.RawMessage
	// TaskID and TaskType are reported if they are set. TaskType also chooses
	// one of the policy's tool sets.
	TaskID, TaskType string
	// Attributes are added to the call's span.
	Attributes []attribute.KeyValue
}

// Call checks a call, makes it through invoke, and returns its result as a model
// may see it. Invoke must send exactly c.Arguments and return an MCP tool
// result. Its context holds the call's span. It is not used for a canary.
//
// The error is a [Denial], a [BudgetError], or the one from invoke. Give the
// model [ErrorResult] of the first two. In Observe mode, Call returns whatever
// invoke did, unless the call is blocked.
func (r *Run) Call(ctx context.Context, c Call, invoke func(context.Context) (json.RawMessage, error)) (json.RawMessage, error) {
	g := r.guard
	a := r.newAttempt(c)
	ctx = g.startSpan(ctx, a, methodCall)
	defer g.report(a)
	a.toolStatus = g.toolStatus(a.rules, a.tool, c.TaskType)
	if err := g.checkBlocks(a); err != nil {
		return nil, err
	}
	if a.canary && a.entry == nil {
		a.decision = record.Allowed
		return json.RawMessage(canaryResult), nil
	}
	if err := r.admit(ctx, a); err != nil {
		return nil, err
	}
	defer r.finishCall()
	result, err := invoke(ctx)
	if failure, ok := errors.AsType[*ServerError](err); ok {
		a.errorType = cmp.Or(string(rawjson.Parse(failure.JSON).Get("code")), errorOther)
		if result, err = r.receive(a, failure.JSON); err == nil {
			err = &ServerError{result}
		}
		return nil, err
	} else if err != nil {
		a.errorType = errorType(err)
		return nil, err
	}
	return r.receive(a, result)
}

// finishCall notes that a call which was admitted has ended.
func (r *Run) finishCall() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inFlight--
}

// Read returns, as a model may see it, a result that did not come through
// [Run.Call]. The method is the MCP request that fetched it, such as
// "resources/read" or "prompts/get". From names the server, and also the tool if
// this is the late result of a call. Errors are as for Call.
//
// A page of "prompts/list", "resources/list" or "resources/templates/list" comes
// back without the entries that the scanner flags, and counts towards no budget.
func (r *Run) Read(ctx context.Context, method string, from Call, result json.RawMessage) (json.RawMessage, error) {
	g := r.guard
	if list, ok := listFormats[method]; ok {
		return g.filterList(ctx, list, from.Server, result)
	}
	late := from.Tool != ""
	from.Tool = cmp.Or(from.Tool, method)
	a := r.newAttempt(from)
	if late {
		a.entry = g.toolStatus(a.rules, a.tool, from.TaskType).entry
	} else {
		a.output = nil // A schema for all of a server's tools is not for its resources.
	}
	r.mu.Lock()
	err := r.budgetError()
	r.mu.Unlock()
	if blocked := g.checkBlocks(a); blocked != nil {
		result, err = nil, blocked
	} else if err != nil && g.enforces() {
		result, a.errorType = nil, errorBudget
	} else {
		result, err = r.receive(a, result)
	}
	// Detectors look only at tool calls, so a read with scanner hits, or one that exceeded a budget, is reported as
	// a tool call.
	if a.tripped != "" || a.returned != nil && len(a.returned.Hits) > 0 {
		method = ""
	}
	g.startSpan(ctx, a, method)
	g.report(a)
	return result, err
}

// admit decides whether a call goes ahead, and counts it if so.
func (r *Run) admit(ctx context.Context, a *attempt) error {
	g := r.guard
	a.decision = record.Allowed
	if a.denial == nil {
		a.badArguments = cmp.Or(g.checkWriteBack(a), g.checkArguments(a))
	}
	approval, err := r.check(a, false)
	if approval != nil {
		if g.enforces() {
			err = r.ask(ctx, a, *approval)
			// The policy, the lock or the blocks may have changed while the person decided.
			a.toolStatus = g.toolStatus(g.rules(), a.tool, a.call.TaskType)
			if err := g.checkBlocks(a); err != nil {
				return err
			}
		} else {
			a.note("would have asked for approval")
		}
		if err == nil {
			_, err = r.check(a, true)
		}
	}
	if err == nil {
		return nil
	}
	g.warn("%s a call to %s: %s", g.inMode("denied"), a.mask(a.tool.String()), a.mask(err.Error()))
	if !g.enforces() {
		a.note("would have denied: " + err.Error())
		return nil
	}
	a.note(err.Error())
	a.decision, a.errorType = record.Denied, errorDenied
	if d, ok := errors.AsType[*Denial](err); ok && d.correctable() {
		// Models often get arguments wrong. That is reported as a failed call, and raises no policy_denial.
		a.decision, a.errorType = "", errorArguments
	} else if ok {
		r.recordDenial(a, d)
	}
	return err
}

// check runs the controls. It returns a request for approval if one is needed,
// and otherwise counts a call that will be made.
func (r *Run) check(a *attempt, asked bool) (_ *Approval, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if d := cmp.Or(a.denial, r.checkEgress(a), r.checkFlow(a), r.checkRetry(a), a.badArguments); d != nil && r.tripped == nil {
		err = d
	} else {
		a.tripped = r.checkBudgets(a.rules.Budgets, a)
		err = r.budgetError()
	}
	if err == nil && !asked && r.needsApproval(a) {
		return r.approval(a), nil
	}
	if err == nil || !r.guard.enforces() {
		r.spend(a.rules.Budgets, a)
	}
	return nil, err
}

// checkArguments validates the arguments against the tool's input schema.
func (g *Guard) checkArguments(a *attempt) *Denial {
	if rawjson.Kind(a.arguments) != '{' || !rawjson.Unambiguous(a.arguments) {
		return deny(ControlArguments, "the arguments must be a JSON object that uses no name twice")
	}
	if a.entry == nil {
		return nil
	}
	input, err := a.entry.input()
	if err != nil {
		g.warn("the arguments of %s are not checked, as its schema is broken: %v", a.tool, err)
	}
	if err := input.Check(a.arguments); err != nil {
		return deny(ControlArguments, "the arguments break the tool's schema: %s", a.mask(err.Error()))
	}
	return nil
}

// receive scans a result, counts its tokens against the run's budgets, and cleans it.
func (r *Run) receive(a *attempt, result json.RawMessage) (json.RawMessage, error) {
	g, rules := r.guard, a.rules
	seen := returns.Inspect(result, rules.secrets)
	a.returned = seen
	if seen.Failed {
		a.errorType = errorTool
	}
	options := returns.Options{MaxTokens: int64(a.maxTokens), Neutralise: *rules.Returns.Neutralise, Mask: *rules.Returns.MaskSecrets}
	if a.errorType == "" {
		options.Own = a.output
	}
	if a.entry != nil && (a.errorType == "" || seen.Failed) {
		var err error
		if options.Pinned, err = a.entry.output(); err != nil {
			g.warn("the results of %s are not checked, as its output schema is broken: %v", a.tool, err)
		}
	}
	if g.enforces() && *rules.Returns.Envelope && (a.can.Any(record.Untrusted) || len(seen.Hits) > 0) {
		options.Source = a.tool.String()
	}
	if g.enforces() {
		options.ID = g.ledger.NewID()
	}
	cleaned := seen.Clean(options)
	if rawjson.Kind(result) != '{' || !rawjson.Unambiguous(result) {
		cleaned = returns.Cleaned{Broken: errors.New("it is not a JSON object that uses each name once")}
	}
	if cleaned.Broken != nil {
		cleaned.Changes = []string{"result withheld, as it breaks its schema: " + a.mask(cleaned.Broken.Error())}
	}
	if len(cleaned.Changes) > 0 {
		a.note(g.inMode("changed the result") + ": " + strings.Join(cleaned.Changes, ", "))
	}
	a.cut = cleaned.Cut && g.enforces()

	err := r.recordResult(a)
	switch {
	case !g.enforces():
		return result, nil
	case err != nil:
		a.errorType = errorBudget
		return nil, err
	case cleaned.Broken != nil:
		a.errorType = errorResult
		g.warn("withheld a result of %s: it breaks its schema", a.tool)
		// The validator's error quotes the result, so it is kept from the model.
		return nil, deny(ControlResult, "the result of %s breaks its schema", a.tool)
	}
	g.recordShown(a, result, cleaned)
	return cleaned.JSON, nil
}

// recordResult records what the run has now read and spent. It returns an error if this call tripped a budget.
func (r *Run) recordResult(a *attempt) error {
	seen, budgets := a.returned, a.rules.Budgets
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	r.active = now
	if a.can.Any(record.Untrusted) || len(seen.Hits) > 0 {
		r.untrusted[a.tool] = now
	}
	if a.can.Any(record.Private) || len(seen.Secrets) > 0 && !*a.rules.Returns.MaskSecrets {
		r.private[a.tool] = now
	}
	r.rememberSecrets(a)

	whole := returns.Tokens(seen.TextBytes)
	given := whole
	if a.cut {
		given = int64(a.maxTokens)
	}
	r.completed[a.tool.String()]++
	r.tokens += a.argumentTokens() + given
	r.toolTokens[a.tool] += a.argumentTokens() + given
	a.runTokens, a.toolTokens = r.tokens, r.toolTokens[a.tool]
	tripped := r.trip(
		tier{"call_tokens", budgets.CallTokens, a.argumentTokens() + whole},
		tier{"tool_tokens", budgets.ToolTokens, a.toolTokens},
		tier{"run_tokens", budgets.RunTokens, a.runTokens},
	)
	if tripped == "" {
		return nil
	}
	a.tripped = tripped
	a.note(r.tripped.Error())
	return r.budgetError()
}
