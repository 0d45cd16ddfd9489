package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"strings"
	"text/template"
	"time"

	"github.com/toolvigil/toolvigil/internal/model/record"
	"github.com/toolvigil/toolvigil/internal/store"
)

//go:embed fleet.sql
var fleetText string

var fleetSQL = template.Must(template.New("").Parse(fleetText))

const (
	history      = 30 * 24 * time.Hour
	attackLength = 3 * time.Hour
	callsPerTask = 10
	// victim is the busiest agent. Its favourite tool is the suspect.
	victim = "agent-0"
)

var suspect = record.Tool{Server: "server-0", Name: "tool_0"}

// A fleet is the tasks of the 30 days up to End, as fleet.sql describes them.
type fleet struct {
	Tasks int
	End   time.Time
}

func newFleet(invocations int) fleet {
	// An end on the hour would let every query use whole hourly rollups, which is unrealistically cheap.
	return fleet{Tasks: invocations / callsPerTask, End: time.Now().UTC().Truncate(time.Hour).Add(-23*time.Minute + 20*time.Second)}
}

// A batch is Count tasks of a series that begins at From, with one in each Gap.
type batch struct {
	From, Attack time.Time
	Gap          time.Duration
	First, Count int
	Version      uint64
}

// write runs one statement of fleet.sql.
func write(ctx context.Context, s *store.Store, name string, b batch) error {
	var sql strings.Builder
	err := fleetSQL.ExecuteTemplate(&sql, name, b)
	if err == nil {
		err = s.Conn().Exec(ctx, sql.String())
	}
	if err != nil {
		return fmt.Errorf("writing the fleet's %s: %w", name, err)
	}
	return nil
}

// fill writes what the store lacks of the fleet, so an interrupted run can go on.
func (f fleet) fill(ctx context.Context, s *store.Store, progress io.Writer) error {
	for _, name := range []string{"definitions", "toolsets"} {
		if err := write(ctx, s, name, batch{}); err != nil {
			return err
		}
	}
	const tasksAtOnce = 100_000
	var stored uint64
	if err := s.Conn().QueryRow(ctx, "SELECT count() FROM tasks").Scan(&stored); err != nil || int(stored) == f.Tasks {
		return err
	}
	// A task that is written twice replaces itself.
	for first := int(stored) / tasksAtOnce * tasksAtOnce; first < f.Tasks; first += tasksAtOnce {
		fmt.Fprintf(progress, "Writing tasks: %d of %d\n", first, f.Tasks)
		b := batch{
			From: f.End.Add(-history), Attack: f.End.Add(-attackLength), Gap: (history - 30*time.Second) / time.Duration(f.Tasks),
			First: first, Count: min(tasksAtOnce, f.Tasks-first), Version: s.NextVersion(),
		}
		if err := write(ctx, s, "tasks", b); err != nil {
			return err
		}
	}
	return nil
}

// subjects holds the ids of the incident, the task and the definition that the benchmark asks about.
type subjects struct{ incident, task, digest string }

// addIncidents stores two incidents a day, each of five alerts. The last is the
// simulated attack, and is still open.
func (f fleet) addIncidents(ctx context.Context, s *store.Store) (about subjects, err error) {
	tasks, err := s.KnownTasks(ctx, store.Scope{Period: record.Period{From: f.End.Add(-attackLength), To: f.End}, Tool: suspect.String()},
		1000)
	if err != nil {
		return about, err
	}
	var evidence []record.Evidence
	for _, t := range tasks {
		for _, c := range t.Calls {
			if c.Tool == suspect {
				about.task, about.digest = t.ID, c.Digest
			}
			if c.Obeyed.Ref != (record.Ref{}) && len(evidence) < 10 {
				evidence = append(evidence, record.Evidence{Ref: c.Ref, At: c.End, Task: t.ID})
			}
		}
	}
	if about.task == "" {
		return about, fmt.Errorf("no task called %s in the last %s: ask for more invocations", suspect, attackLength)
	}

	var alerts []record.Alert
	var incidents []record.Incident
	for n := range 60 {
		at := f.End.Add(-attackLength - time.Duration(n)*12*time.Hour)
		inc := record.Incident{
			ID: fmt.Sprintf("incident-%d", n), Title: "A simulated attack", Severity: record.Critical,
			Status: record.Open, Stage: record.StageAction,
			Suspect: suspect, Agents: []record.Agent{{Name: victim, Environment: "production"}}, Onset: at, OpenedAt: at, UpdatedAt: at,
		}
		if n > 0 {
			inc.Suspect = record.Tool{Server: fmt.Sprint("server-", n%12), Name: fmt.Sprint("tool_", n)}
			inc.Status, inc.ResolvedAt = record.Resolved, new(at.Add(time.Hour))
		}
		for i, detector := range []string{"definition_drift", "share_shift", "sanitiser_signal", "hijack", "egress"} {
			a := record.Alert{
				ID: fmt.Sprint(inc.ID, "-", i), Detector: detector, Severity: record.Critical,
				Agent: inc.Agents[0], Tool: inc.Suspect, Incident: inc.ID,
				Onset: at, FiredAt: at.Add(time.Duration(i) * time.Minute), ResolvedAt: inc.ResolvedAt, Summary: "A simulated alert.",
			}
			if n == 0 && detector == "definition_drift" {
				a.Digest = about.digest
			} else if n == 0 && detector == "hijack" && len(evidence) > 0 {
				a.Task, a.Evidence = evidence[0].Task, evidence
			}
			inc.Alerts, inc.AlertCount = append(inc.Alerts, a), i+1
		}
		alerts, incidents = append(alerts, inc.Alerts...), append(incidents, inc)
	}
	about.incident = incidents[0].ID
	if err := s.WriteAlerts(ctx, alerts); err != nil {
		return about, err
	}
	if err := s.WriteIncidents(ctx, incidents); err != nil {
		return about, err
	}
	return about, s.KeepEvidence(ctx, evidence)
}
