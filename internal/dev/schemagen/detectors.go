package main

import (
	"fmt"

	"github.com/toolvigil/toolvigil/internal/model/detector"
)

// detectorTable returns the manual's table of detectors, in Markdown.
func detectorTable() []byte {
	table := []byte("\n| Detector | Fires when | Sort | Pages when | Stage | `min_ratio`, `min_tasks` |\n|---|---|---|---|---|---|\n")
	for _, d := range detector.All {
		sort, defaults := "event", ""
		if d.Statistical() {
			if sort, defaults = "statistical", fmt.Sprintf("%v, %v", d.MinRatio, d.MinTasks); d.Event {
				sort = "both"
			}
		}
		stage := "`" + string(d.Stage) + "`"
		if d.Hostile {
			stage += ", hostile"
		}
		table = fmt.Appendf(table, "| [`%s`](../runbooks/%[1]s.md) | %s | %s | %s | %s | %s |\n",
			d.Name, d.Fires, sort, d.Pages, stage, defaults)
	}
	return append(table, '\n')
}
