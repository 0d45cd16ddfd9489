package demo

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/toolvigil/toolvigil/internal/app/simulate"
	"github.com/toolvigil/toolvigil/internal/base/safetext"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

const (
	// indent lines text up after a time of day.
	indent = "          "
	width  = 100
)

// A printer writes the narration, and the alerts and incidents that have changed. Whatever comes
// from the server may hold an attacker's text, and goes through safetext.
type printer struct {
	Options
	// closed is called when nobody is reading any more.
	closed func()
	// printed holds the state in which each alert and incident was last printed.
	printed map[string]string

	mu sync.Mutex // keeps writes from interleaving
}

func (p *printer) write(w io.Writer, text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := io.WriteString(w, text+"\n"); err != nil {
		p.closed()
	}
}

func (p *printer) say(format string, args ...any) { p.write(p.Narration, fmt.Sprintf(format, args...)) }

func clock(t time.Time) string { return t.Local().Format(time.TimeOnly) }

// wrap indents text, and breaks it between words.
func wrap(text string) string {
	lines := []string{indent}
	for word := range strings.FieldsSeq(safetext.Visible(text)) {
		switch last := &lines[len(lines)-1]; {
		case *last == indent:
			*last += word
		case utf8.RuneCountInString(*last+word) < width:
			*last += " " + word
		default:
			lines = append(lines, indent+word)
		}
	}
	return strings.Join(lines, "\n")
}

func (p *printer) stage(stage simulate.Stage, at time.Time) {
	text := stage.Narration()
	if !p.Finished && (stage == simulate.Attraction || stage == simulate.Injection) {
		text += " Ratios wait for evidence, and are judged as each minute ends."
	}
	p.say("\n%s  -- Stage %d of %d: %s --\n%s", clock(at), stage+1, simulate.Stages, stage, wrap(text))
}

// noteState records the state of an alert or incident, and reports whether it changed and whether the id was seen
// before.
func (p *printer) noteState(id, state string) (changed, known bool) {
	if p.printed == nil {
		p.printed = map[string]string{}
	}
	was, known := p.printed[id]
	p.printed[id] = state
	return was != state, known
}

// report prints the alerts that fired, escalated or resolved since the last
// report, and then the incidents whose status, severity or stage changed.
func (p *printer) report(alerts []record.Alert, incidents []record.Incident) {
	slices.SortStableFunc(alerts, func(a, b record.Alert) int { return cmp.Or(a.FiredAt.Compare(b.FiredAt), a.Onset.Compare(b.Onset)) })
	for _, a := range alerts {
		state, at := string(a.Severity), a.FiredAt
		if a.ResolvedAt != nil {
			state, at = "resolved", *a.ResolvedAt
		} else if a.PagedAt != nil {
			at = *a.PagedAt
		}
		if changed, _ := p.noteState("alert "+a.ID, state); changed {
			p.write(p.Alerts, p.alert(a, state, at))
		}
	}
	for _, in := range incidents {
		state := fmt.Sprintf("%s, %s, at the %s stage", in.Status, in.Severity, in.Stage)
		if changed, known := p.noteState("incident "+in.ID, state); changed && !p.JSON {
			verb := " is "
			if known {
				verb = " is now "
			}
			p.write(p.Alerts, wrap("=> Incident "+in.ID+verb+state+": "+in.Title))
		}
	}
}

func (p *printer) alert(a record.Alert, state string, at time.Time) string {
	if p.JSON {
		line, _ := json.Marshal(a) // It came from JSON.
		return string(safetext.VisibleJSON(line))
	}
	subject := a.Agent.Name
	if a.Tool.Name != "" {
		subject += ", " + a.String()
	}
	head := fmt.Sprintf("%s  %s %s (%s) in incident %s", clock(at), strings.ToUpper(state), a.Detector, subject, a.Incident)
	return safetext.Visible(head) + "\n" + wrap(a.Summary)
}

func (p *printer) conclude(incidents []record.Incident, console string) {
	p.say("\nThe attack is over. See how it happened:\n")
	for _, in := range incidents {
		if in.MergedInto == "" {
			p.say("  %s, %d alerts\n  %s/incidents/%s\n", safetext.Visible(in.Title), in.AlertCount, console, safetext.Visible(in.ID))
		}
	}
	p.say("Simulated traffic goes on. Press Ctrl-C to stop the demo and remove its data.")
}
