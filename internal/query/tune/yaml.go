package tune

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/apiclient"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A yamlWriter writes YAML as text, because half of the draft is comments, including commented-out entries. Text from telemetry
// must go through scalar or into a comment.
type yamlWriter struct{ strings.Builder }

// line writes YAML, which must be safe already, and then a comment, which need not be.
func (p *yamlWriter) line(yaml, comment string, args ...any) {
	p.WriteString(yaml)
	if comment != "" {
		if strings.TrimSpace(yaml) != "" {
			p.WriteString("  ")
		}
		p.WriteString("# " + safetext.Visible(fmt.Sprintf(comment, args...)))
	}
	p.WriteByte('\n')
}

// bare matches what YAML reads as that very string without quotes.
var bare = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*[/_.@][A-Za-z0-9/_.@-]*$`)

// scalar returns text as a YAML string. It quotes as Go does, since each of Go's escapes is also valid in YAML.
func scalar(text string) string {
	switch {
	case bare.MatchString(text):
		return text
	case strings.ContainsFunc(text, safetext.Invisible):
		return strconv.QuoteToASCII(text)
	}
	return strconv.Quote(text)
}

const stampLayout = "2006-01-02 15:04Z"

// render writes the draft. Restricted says that the current policy has an allow-list, which the draft must not lift.
func render(d *apiclient.TuneResponse, restricted bool) string {
	p := &yamlWriter{}
	p.line("", "A draft from the calls between %s and %s. Review it, then merge it into toolvigil.yaml.",
		d.Coverage.From.Format(stampLayout), d.Coverage.To.Format(stampLayout))
	for _, note := range d.Notes {
		p.line("", "%s", note)
	}
	for _, out := range d.LeftOut {
		p.line("", "Left out, as alerts implicate it: %s from %s to %s (%s).",
			out.Name, out.From.Format(stampLayout), out.To.Format(stampLayout), strings.Join(out.Detectors, ", "))
	}
	p.tools(d.Tools)
	p.budgets(d.Budgets)
	p.egress(d.Egress, restricted)
	return p.String()
}

func (p *yamlWriter) tools(tools []apiclient.ToolDraft) {
	if len(tools) == 0 {
		return
	}
	p.line("", "")
	p.line("", "A ceiling is about twice the 95th percentile (p95) of a tool's results. Capabilities are")
	p.line("", "guesses from calls and names: check each, because one that is missing blinds a detector.")
	if slices.ContainsFunc(tools, settable) {
		p.line("tools:", "")
	}
	for _, t := range tools {
		switch {
		case t.Key == "":
			p.line("  ", "%s is left out: no key would name it alone.", scalar(t.String()))
		case !settable(t):
			p.line("  ", "%s: nothing to guess from, and %s.", scalar(t.Key), tooFew(t))
		default:
			p.tool(t)
		}
	}
}

func settable(t apiclient.ToolDraft) bool {
	return t.Key != "" && (t.Declared != nil || len(t.Guesses) > 0 || t.MaxReturnTokens.Known)
}

func tooFew(t apiclient.ToolDraft) string {
	return fmt.Sprintf("no ceiling from %d usable results of the %d needed", t.Sized, minSamples)
}

func (p *yamlWriter) tool(t apiclient.ToolDraft) {
	// YAML allows a key of at most longestKey characters, unless it is marked with "?".
	const longestKey = 1024
	if key := scalar(t.Key); len(key) < longestKey {
		p.line("  "+key+":", "")
	} else {
		p.line("  ? "+key+"\n  :", "")
	}
	var guessed []string
	for _, g := range t.Guesses {
		if guessed = append(guessed, g.Capability); !slices.Contains(t.Declared, g.Capability) {
			p.line("    ", "guess: %s, as %s", g.Capability, g.Why)
		}
	}
	switch {
	case t.Declared != nil:
		p.line("    capabilities: ["+strings.Join(t.Declared, ", ")+"]", "as declared")
	case len(guessed) > 0:
		p.line("    capabilities: ["+strings.Join(guessed, ", ")+"]", "guessed: review")
	default:
		p.line("    ", "No guess at capabilities. Write capabilities: [] only if it is harmless.")
	}
	if !t.MaxReturnTokens.Known {
		p.line("    ", "max_return_tokens: %s", tooFew(t))
		return
	}
	p.line(fmt.Sprintf("    max_return_tokens: %d", t.MaxReturnTokens.N), "p95 %d over %d results%s", t.P95Tokens.N, t.Sized,
		estimate(t.Estimated > 0))
}

func estimate(estimated bool) string {
	return textIf(estimated, fmt.Sprintf(", estimated at %d bytes a token", record.BytesPerToken))
}

func (p *yamlWriter) budgets(budgets []apiclient.BudgetDraft) {
	if len(budgets) == 0 {
		return
	}
	p.line("", "")
	p.line("", "Passing a budget stops the run. Each suits the agent that needs the most. Estimates")
	p.line("", "count tools' arguments and results: raise run_tokens if the guard is told of model calls.")
	p.line("guard:\n  budgets:", "")
	for _, b := range budgets {
		p.line(fmt.Sprintf("    %s: %d", b.Key, b.Limit), "p95 %d over %d tasks of %s%s", b.P95, b.Tasks, b.Name, estimate(b.Estimated))
	}
}

func (p *yamlWriter) egress(entries []apiclient.EgressDraft, restricted bool) {
	if len(entries) == 0 && !restricted {
		return
	}
	p.line("", "")
	p.line("", "Once there is an allow-list, every destination that is not on it raises an alert.")
	if slices.ContainsFunc(entries, func(e apiclient.EgressDraft) bool { return e.Allow }) {
		p.line("egress:\n  allow:", "")
	} else if restricted {
		p.line("egress:\n  allow: []", "in the policy already: nothing may be sent")
	}
	for _, e := range entries {
		if e.Allow {
			p.line("    - "+scalar(e.Destination), "%s", e.Why)
		}
	}
	for _, e := range entries {
		if !e.Allow {
			p.line("    ", "left out: %s (%s)", scalar(e.Destination), e.Why)
		}
	}
}
