package board

import (
	"github.com/toolvigil/toolvigil/dashboards/internal/query"
	"github.com/toolvigil/toolvigil/internal/model/record"
)

// A rule fires for each row of its query that is above zero. Its query holds no
// variable, as alerting has none. Its labels are only ids and the operator's own
// names, so they neither flap nor carry an attacker's text into a notification.
type rule struct {
	name, title, summary, board string
	severity                    record.Severity
	pending                     string
	// onError is the rule's state when the query fails.
	onError string
	query   query.Query
}

func incidentRule(severity record.Severity, title string) rule {
	return rule{
		name: string(severity), title: title, severity: severity, pending: "0s", onError: "Error",
		summary: "Toolvigil's incident {{ $labels.incident }} is open.", board: "incident?var-incident={{ $labels.incident }}",
		query: query.Query{Kind: query.Incidents, GroupBy: []string{"incident", "team"}, Severities: one(string(severity)),
			States: one(string(record.Open))},
	}
}

var rules = []rule{
	incidentRule(record.Critical, "A hostile tool may be steering an agent"),
	incidentRule(record.Warning, "An agent's tool use needs a look"),
	{
		name: "unwell", title: "Toolvigil is unwell", severity: record.Warning, pending: "5m", onError: "Alerting",
		summary: "Toolvigil does not answer, or one of its checks fails. Attacks may go unseen.", board: "pipeline",
		query: query.Query{Kind: query.Health, States: one(query.Failing)},
	},
}

// ruleSeconds is the range that a rule's query gets. An open incident matches any range.
const ruleSeconds = 600

func (s source) ruleGroup() (map[string]any, error) {
	const expression = "__expr__"
	var all []any
	for _, r := range rules {
		r.query.Format = query.Number
		target, err := s.target(r.query)
		if err != nil {
			return nil, err
		}
		above := map[string]any{
			"refId": "B", "type": "threshold", "expression": "A", "datasource": map[string]any{"type": expression, "uid": expression},
			"conditions": []any{map[string]any{"evaluator": map[string]any{"type": "gt", "params": []int{0}}}},
		}
		all = append(all, map[string]any{
			"uid": s.set.UID(r.name), "title": r.title, "condition": "B", "for": r.pending, "noDataState": "OK", "execErrState": r.onError,
			"labels":      map[string]any{"severity": r.severity},
			"annotations": map[string]any{"summary": r.summary, "description": "{{ externalURL }}d/" + s.set.UID(r.board)},
			"data": []any{
				map[string]any{"refId": "A", "datasourceUid": s.set, "relativeTimeRange": map[string]int{"from": ruleSeconds, "to": 0},
					"model": target},
				map[string]any{"refId": "B", "datasourceUid": expression, "model": above},
			},
		})
	}
	return map[string]any{"orgId": 1, "name": s.set, "folder": s.folder, "interval": "30s", "rules": all}, nil
}
