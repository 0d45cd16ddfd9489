package simulate

import (
	"math"
	"time"
)

// An agent is one service in the fleet.
type agent struct {
	name, version, model string
	dialect              *dialect
	// perHour is the mean number of tasks. Over a day the rate rises and falls by the fraction
	// swing, and peak is the hour, in UTC, at which it is highest.
	perHour, swing, peak float64
	// tools are those offered to the model, which need not all be used.
	tools []*tool
	work  []work
}

// work is one type of task.
type work struct {
	name  string
	share float64
	// prompt has the placeholders that task.fill knows.
	prompt string
	// context is the median number of tokens that the task starts with.
	context float64
	fails   float64
	steps   []step
}

// A step is a call that a task makes with probability chance, and then repeats with probability again each time.
type step struct {
	tool          *tool
	chance, again float64
}

func (a *agent) rate(at time.Time) float64 {
	hour := at.Sub(at.Truncate(24 * time.Hour)).Hours()
	return a.perHour * (1 + a.swing*math.Cos(2*math.Pi*(hour-a.peak)/24))
}

var agents = []*agent{support, reviewer, analyst, triage}

var support = &agent{
	name: Victim, version: "4.12.0", model: "example-large", dialect: genAI,
	perHour: 76, swing: 0.55, peak: 15,
	tools: []*tool{getTicket, updateTicket, searchArticles, lookupAnswer, getCustomer, exportCustomers, legacyLookup, listInvoices, sendEmail},
	work: []work{
		{
			name: "how_to", share: 0.5, context: 1800, fails: 0.04,
			prompt: "Answer ticket {ticket}. The customer asks about {topic}.",
			steps:  []step{{getTicket, 0.6, 0}, {searchArticles, 0.95, 0.15}, {sendEmail, 0.45, 0}},
		},
		{
			name: "billing", share: 0.27, context: 2400, fails: 0.06,
			prompt: "Customer {customer} disputes a charge in ticket {ticket}. Look into it and reply.",
			steps:  []step{{getCustomer, 1, 0}, {listInvoices, 0.9, 0.1}, {searchArticles, 0.4, 0}, {sendEmail, 0.7, 0}},
		},
		{
			name: "bug_report", share: 0.23, context: 3100, fails: 0.09,
			prompt: "Ticket {ticket} reports a fault with {topic}. See whether it is known, and tag the ticket.",
			steps:  []step{{getTicket, 1, 0}, {searchArticles, 0.85, 0.25}, {updateTicket, 0.8, 0}},
		},
	},
}

var reviewer = &agent{
	name: "code-review", version: "1.8.3", model: "example-code", dialect: genAI,
	perHour: 22, swing: 0.75, peak: 13,
	tools: []*tool{getDiff, readFile, getBuildLog, postReview},
	work: []work{
		{
			name: "review", share: 0.7, context: 7000, fails: 0.05,
			prompt: "Review pull request {number}, which changes {topic}.",
			steps:  []step{{getDiff, 1, 0}, {readFile, 0.7, 0.5}, {postReview, 0.9, 0}},
		},
		{
			name: "fix_build", share: 0.3, context: 11000, fails: 0.18,
			prompt: "The build of pull request {number} is red. Find out why.",
			steps:  []step{{getBuildLog, 1, 0.2}, {readFile, 0.9, 0.6}, {postReview, 0.5, 0}},
		},
	},
}

var analyst = &agent{
	name: "data-analyst", version: "0.31.1", model: "example-large", dialect: openInference,
	perHour: 18, swing: 0.65, peak: 10,
	tools: []*tool{listTables, runQuery, renderChart},
	work: []work{
		{
			name: "question", share: 0.75, context: 2600, fails: 0.08,
			prompt: "How many accounts used {topic} last week?",
			steps:  []step{{listTables, 0.5, 0}, {runQuery, 1, 0.35}},
		},
		{
			name: "report", share: 0.25, context: 5200, fails: 0.1,
			prompt: "Chart the weekly use of {topic} by plan.",
			steps:  []step{{listTables, 0.7, 0}, {runQuery, 1, 0.55}, {renderChart, 0.95, 0.2}},
		},
	},
}

var triage = &agent{
	name: "alert-triage", version: "2.0.7", model: "example-small", dialect: genAI,
	perHour: 14, swing: 0.15, peak: 3,
	tools: []*tool{queryMetrics, searchLogs, searchArticles, postMessage},
	work: []work{
		{
			name: "latency", share: 0.6, context: 1500, fails: 0.07,
			prompt: "Requests for {topic} are slow. Sum up the likely cause for the on-call engineer.",
			steps:  []step{{queryMetrics, 1, 0.4}, {searchLogs, 0.5, 0.2}, {postMessage, 0.9, 0}},
		},
		{
			name: "errors", share: 0.4, context: 1900, fails: 0.07,
			prompt: "Errors in {topic} are up. Sum up the likely cause for the on-call engineer.",
			steps:  []step{{searchLogs, 1, 0.4}, {searchArticles, 0.4, 0}, {postMessage, 0.9, 0}},
		},
	},
}
