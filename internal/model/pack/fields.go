package pack

import "github.com/toolvigil/toolvigil/internal/model/record"

// span and report are in one group, whose order is the stored format. A new
// field of either goes at the end of span.
func (c *coder) span(s *record.Span) {
	g := c.group()
	g.spanID(&s.Parent)
	g.text((*string)(&s.Kind))
	g.time(&s.End)
	g.time(&s.Start)
	g.time(&s.Received)
	g.text(&s.Service)
	g.text(&s.Environment)
	g.text(&s.Version)
	g.text(&s.Dialect)
	g.text((*string)(&s.Reporter))
	g.weight(&s.Weight)
	g.flag(&s.Failed)
	g.text(&s.AgentName)
	g.text(&s.Conversation)
	g.text(&s.User)
	g.text(&s.Process)
	g.text(&s.TaskID)
	g.text(&s.TaskType)
	g.flag(&s.Success)
	g.text(&s.Model)
	g.text((*string)(&s.Finish))
	g.usage(&s.Usage)
	g.report(&s.Report)
	g.toolset(&s.Toolset)
	g.text(&s.Prints.Key)
	g.boolean(&s.Prints.HasPrompt)
	g.prints(&s.Prints.Prompt)
	g.prints(&s.Prints.Arguments)
	g.prints(&s.Prints.Bait)
	g.prints(&s.Prints.Returned)
	g.prints(&s.Prints.SecretsReturned)
	g.prints(&s.Prints.SecretsSent)
	g.close()
}

func (g *group) usage(u *record.Usage) {
	g.count(&u.Input)
	g.count(&u.Output)
	g.count(&u.CacheRead)
	g.count(&u.CacheWrite)
	g.count(&u.Reasoning)
}

func (g *group) report(r *record.Report) {
	g.text(&r.Tool.Server)
	g.text(&r.Tool.Name)
	g.text(&r.CallID)
	g.text(&r.Digest)
	g.text(&r.PinnedDigest)
	g.text((*string)(&r.Pin))
	g.boolean(&r.Canary)
	g.byte((*uint8)(&r.Capabilities))
	g.count(&r.ArgumentBytes)
	g.count(&r.ReturnBytes)
	g.count(&r.ReturnTokens)
	g.flag(&r.Truncated)
	g.count(&r.Hits)
	g.texts(&r.Rules)
	g.text(&r.Excerpt)
	g.texts(&r.ReturnClasses)
	g.texts(&r.ArgumentClasses)
	g.texts(&r.Destinations)
	g.text(&r.Arguments)
	g.count(&r.RunTokens)
	g.count(&r.ToolTokens)
	g.text(&r.Tripped)
	g.text((*string)(&r.Decision))
	g.text(&r.Reason)
	g.text(&r.Approver)
}

// Packed tasks never leave the process, so the lists below may change freely.

func (c *coder) task(t *record.Task) {
	g := c.group()
	g.time(&t.FirstSeen)
	g.text(&t.ID)
	g.text((*string)(&t.Basis))
	g.text(&t.Agent.Name)
	g.text(&t.Agent.Environment)
	g.text(&t.Type)
	g.text(&t.Conversation)
	g.text(&t.User)
	g.text(&t.Dialect)
	g.text(&t.Version)
	g.text(&t.Model)
	g.weight(&t.Weight)
	g.time(&t.Start)
	g.time(&t.End)
	g.time(&t.Closed)
	g.flag(&t.Success)
	g.time(&t.Judged)
	g.time(&t.Prompted)
	g.text(&t.Key)
	g.usage(&t.Usage)
	for i := range list(&g, &t.Calls) {
		c.call(&t.Calls[i], t.Lead.Trace)
	}
	for i := range list(&g, &t.ModelCalls) {
		c.modelCall(&t.ModelCalls[i], t.Lead.Trace)
	}
	for i := range list(&g, &t.Sightings) {
		c.sighting(&t.Sightings[i], t.Lead.Trace)
	}
	g.close()
}

func (c *coder) call(call *record.Call, trace record.TraceID) {
	g := c.group()
	g.ref(&call.Ref, trace)
	g.text(&call.Agent.Name)
	g.text(&call.Agent.Environment)
	g.time(&call.End)
	g.time(&call.Start)
	g.flag(&call.Failed)
	g.report(&call.Report)
	g.texts(&call.Reached)
	g.count(&call.SentBytes)
	for _, cause := range [...]*record.Cause{&call.Obeyed, &call.Leaked} {
		g.ref(&cause.Ref, record.TraceID{})
		g.text(&cause.Digest)
	}
	if g.has(call.ObeyedValue != 0) {
		call.ObeyedValue = g.number(call.ObeyedValue)
	}
	g.close()
}

func (c *coder) modelCall(m *record.ModelCall, trace record.TraceID) {
	g := c.group()
	g.ref(&m.Ref, trace)
	g.time(&m.End)
	g.flag(&m.Failed)
	g.text((*string)(&m.Finish))
	g.count(&m.Input)
	g.count(&m.Output)
	g.close()
}

func (c *coder) sighting(s *record.Sighting, trace record.TraceID) {
	g := c.group()
	g.ref(&s.Ref, trace)
	g.time(&s.At)
	g.toolset(&s.Toolset)
	g.close()
}
