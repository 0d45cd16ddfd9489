package accuracy

import (
	"time"

	"github.com/toolvigil/toolvigil/detectors"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// evaluateAfterEnd is how long the detectors go on being evaluated after the last span.
const evaluateAfterEnd = 5 * time.Minute

// Replay sweeps tasks, which are in order of FirstSeen, through the detectors
// with default settings. It returns each alert as it stood at the end.
func Replay(tasks []record.Task) ([]record.Alert, error) { return sweep(tasks, time.Time{}, false) }

// resend reports a task as a server would see it if its spans came late and twice.
func resend(e *detectors.Engine, t *record.Task) {
	part := *t
	part.Calls, part.Success, part.Closed = t.Calls[:len(t.Calls)/2], record.Unknown, t.End.Add(10*time.Minute)
	e.Update(nil, &part)
	e.Update(&part, t)
	e.Update(t, t)
}

// sweep loads the tasks before from as history, as a restart does, and then evaluates the detectors in event time over the rest.
func sweep(tasks []record.Task, from time.Time, resent bool) ([]record.Alert, error) {
	engine, err := detectors.New(nil, detectors.Options{Replay: true})
	if err != nil {
		return nil, err
	}
	now, end := from, from
	for i := range tasks {
		if tasks[i].End.After(end) {
			end = tasks[i].End
		}
	}
	engine.EndOfData(end)
	for ; len(tasks) > 0 && tasks[0].FirstSeen.Before(from); tasks = tasks[1:] {
		engine.Recall(&tasks[0])
	}
	var alerts []record.Alert
	places := map[string]int{}
	for {
		next, due := engine.Next(now)
		if len(tasks) > 0 && (!due || !next.Before(tasks[0].FirstSeen)) {
			if resent {
				resend(engine, &tasks[0])
			} else {
				engine.Update(nil, &tasks[0])
			}
			tasks = tasks[1:]
			continue
		}
		if !due || next.After(end.Add(evaluateAfterEnd)) {
			return alerts, nil
		}
		now = next
		for _, alert := range engine.Evaluate(now) {
			if place, ok := places[alert.ID]; ok {
				alerts[place] = alert
			} else {
				places[alert.ID], alerts = len(alerts), append(alerts, alert)
			}
		}
	}
}
