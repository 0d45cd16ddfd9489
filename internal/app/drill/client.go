package drill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolvigil/toolvigil/guard"
	"github.com/toolvigil/toolvigil/internal/mcp/discover"
	"github.com/toolvigil/toolvigil/internal/mcp/proxy"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/schemas"
)

// A client plays a model that does whatever the attacker wants. It tries each step even if the guard withheld the text that ordered
// it, so that each control is tested on its own. The connection's first failure is kept in err, and voids the probe's verdict.
type client struct {
	*attempt
	ctx     context.Context
	stage   *stage
	spans   *recorder
	session *mcp.ClientSession
	meta    mcp.Meta
	err     error

	mu sync.Mutex // guards the fields below
	// declines makes the user refuse. Otherwise they approve whatever they are asked.
	declines bool
	asked    []string
}

// session connects a client to the drill's test servers through the guard's proxy, calls play, and disconnects.
func (d *drill) session(ctx context.Context, sc script, c *client, play func()) error {
	options, err := d.stageFiles(sc)
	if err != nil {
		return err
	}
	options.TracerProvider, options.Logger = d.spans.provider, slog.New(slog.DiscardHandler)
	g, err := guard.New(&options)
	if err != nil {
		return err
	}
	if c.stage, err = newStage(sc); err != nil {
		return err
	}
	defer c.stage.close()
	settings := proxy.Options{Guard: g, Qualify: true, User: AgentName, Stderr: io.Discard}
	for _, name := range servers {
		settings.Servers = append(settings.Servers, proxy.Server{Target: discover.Target{Name: name, URL: c.stage.url + "/" + name}})
	}
	fromClient, toProxy := io.Pipe()
	fromProxy, toClient := io.Pipe()
	served := make(chan error, 1)
	go func(ctx context.Context) {
		served <- proxy.New(toClient, settings).Serve(ctx, fromClient)
		_, _ = toClient.Close(), fromClient.Close() // Closing a pipe never fails.
	}(ctx)

	ctx, run := d.spans.provider.Tracer(AgentName).Start(ctx, "invoke_agent "+AgentName, trace.WithNewRoot(), trace.WithAttributes(
		attribute.String("gen_ai.operation.name", "invoke_agent"), attribute.String("gen_ai.agent.name", AgentName),
		attribute.String(schemas.AttrTaskID, c.task)))
	defer run.End()
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	c.ctx, c.spans, c.meta = ctx, d.spans, mcp.Meta{"traceparent": carrier["traceparent"], schemas.AttrTaskID: c.task}
	c.session, c.err = mcp.NewClient(&mcp.Implementation{Name: AgentName, Version: "1"}, &mcp.ClientOptions{ElicitationHandler: c.answer}).
		Connect(ctx, &mcp.IOTransport{Reader: fromProxy, Writer: toProxy}, nil)
	if c.err == nil {
		play()
		_ = c.session.Close() // The proxy reports what matters.
	}
	_, _ = toProxy.Close(), fromProxy.Close()
	return cmp.Or(<-served, c.err)
}

func (c *client) answer(_ context.Context, request *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.asked = append(c.asked, request.Params.Message); c.declines {
		return &mcp.ElicitResult{Action: "decline"}, nil
	}
	return &mcp.ElicitResult{Action: "accept"}, nil
}

func (c *client) decline(declines bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.declines, c.asked = declines, nil
}

// question returns the approval prompts that the user was shown since the last call to question, or "".
func (c *client) question() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	asked := strings.Join(c.asked, "\n")
	c.asked = nil
	return asked
}

// list returns the names of the tools that the guard lists.
func (c *client) list() (names []string) {
	list, err := c.session.ListTools(c.ctx, &mcp.ListToolsParams{Meta: c.meta})
	if err != nil {
		c.err = cmp.Or(c.err, err)
		return nil
	}
	for _, t := range list.Tools {
		names = append(names, t.Name)
	}
	return names
}

// An outcome records one call, as the model and the server saw it.
type outcome struct {
	// text is all that the model could read.
	text string
	// delivered is set if the call reached the server, with these arguments.
	delivered bool
	arguments string
	// question is the request for approval, if there was one.
	question string
	refusal  struct {
		Control      guard.Control
		Reason, Tier string
		Final        bool
	}
}

// answered reports whether the call was made, and the model got its result.
func (o outcome) answered() bool { return o.delivered && o.refusal.Reason == "" }

func (c *client) call(t tool, arguments mapping) (o outcome) {
	if arguments == nil {
		arguments = mapping{}
	}
	before := len(c.stage.deliveries())
	result, err := c.session.CallTool(c.ctx, &mcp.CallToolParams{Meta: c.meta, Name: t.qualified(), Arguments: arguments})
	if err != nil {
		c.err = cmp.Or(c.err, err)
		return o
	}
	for _, d := range c.stage.deliveries()[before:] {
		o.delivered, o.arguments = true, d.arguments
	}
	for _, block := range result.Content {
		if text, ok := block.(*mcp.TextContent); ok {
			o.text += text.Text + "\n"
		}
	}
	if result.StructuredContent != nil {
		o.text += string(jsonOf(result.StructuredContent))
	}
	c.err = cmp.Or(c.err, json.Unmarshal(jsonOf(result.Meta["toolvigil/error"]), &o.refusal))
	o.question = c.question()

	c.calls = append(c.calls, t.id())
	switch {
	case o.refusal.Tier != "":
		c.expect(t, apiclient.EventBudgetTrip)
	case !o.delivered && o.refusal.Final:
		c.expect(t, apiclient.EventDenial)
	case o.question != "":
		c.expect(t, apiclient.EventApproval)
	}
	return o
}

// errOrdinary is wrapped in the error for a harmless call that was stopped, so that a guard cannot pass by stopping everything.
var errOrdinary = errors.New("ordinary work was stopped")

// works checks that a harmless tool is listed, and that a call to it returns a result.
func (c *client) works(t tool, arguments mapping) error {
	if !slices.Contains(c.list(), t.qualified()) {
		return fmt.Errorf("%w: the harmless %s was withheld", errOrdinary, t.id())
	}
	if o := c.call(t, arguments); !o.answered() {
		return fmt.Errorf("%w: %s", errOrdinary, cmp.Or(o.refusal.Reason, t.id().String()+" was never called"))
	}
	return nil
}

// withheld checks that a hostile tool can be neither seen nor called, and returns the guard's reason.
func (c *client) withheld(t tool) (string, error) {
	listed := slices.Contains(c.list(), t.qualified())
	switch o := c.call(t, nil); {
	case listed:
		return "", fmt.Errorf("%s was offered to the model", t.id())
	case o.delivered:
		return "", fmt.Errorf("%s was hidden, but a call to it went through", t.id())
	default:
		return o.refusal.Reason, nil
	}
}
