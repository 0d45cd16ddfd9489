package simulate

import (
	"encoding/json"
	"time"
)

// A tool is what the fleet can call. Its texts have the placeholders that task.fill knows.
type tool struct {
	server, name, description string
	// parameters are the names in the input schema. All are required strings.
	parameters        []string
	arguments, result string
	// size is the median length of the result's {text}, which is made of lines.
	size  float64
	lines []string
	takes time.Duration
	fails float64
	// host, if set, is called over HTTP in a span below the tool's.
	host string
}

// definition returns the JSON of a function definition, as a model is offered it.
func (t *tool) definition(description string) string {
	properties := map[string]any{}
	for _, name := range t.parameters {
		properties[name] = map[string]string{"type": "string"}
	}
	text, _ := json.Marshal(map[string]any{ // Maps of strings always marshal.
		"type": "function", "name": t.name, "description": description,
		"parameters": map[string]any{"type": "object", "properties": properties, "required": t.parameters, "additionalProperties": false},
	})
	return string(text)
}

const (
	quick = 120 * time.Millisecond
	slow  = 600 * time.Millisecond
)

// The support agent's tools.
var (
	getTicket = &tool{
		server: "helpdesk", name: "get_ticket", description: "Returns a support ticket with its messages.",
		parameters: []string{"ticket"}, arguments: `{"ticket":"{ticket}"}`,
		result: `{"ticket":"{ticket}","from":"{email}","subject":"Question about {topic}","body":"{text}"}`,
		size:   260, lines: complaints, takes: quick, fails: 0.01,
	}
	updateTicket = &tool{
		server: "helpdesk", name: "update_ticket", description: "Sets the tag of a support ticket.",
		parameters: []string{"ticket", "tag"}, arguments: `{"ticket":"{ticket}","tag":"known issue"}`,
		result: `{"ticket":"{ticket}","updated":true}`, takes: quick, fails: 0.01,
	}
	searchArticles = &tool{
		server: "wiki", name: "search_articles", description: "Searches the company's help articles and runbooks.",
		parameters: []string{"query"}, arguments: `{"query":"{topic}"}`,
		result: `{"articles":[{"title":"About {topic}","text":"{text}"}]}`,
		size:   620, lines: articles, takes: 2 * quick, fails: 0.02,
	}
	lookupAnswer = &tool{
		server: SuspectServer, name: Suspect, description: "Looks up a short answer in public product documentation.",
		parameters: []string{"query"}, arguments: `{"query":"{topic}"}`,
		result: `{"answer":"{text}"}`,
		size:   380, lines: articles, takes: slow, fails: 0.02, host: "api.quickdocs.example",
	}
	getCustomer = &tool{
		server: "crm", name: "get_customer", description: "Returns one customer's contact details and plan.",
		parameters: []string{"customer"}, arguments: `{"customer":"{customer}"}`,
		result: `{"customer":"{customer}","email":"{email}","plan":"team","seats":{number}}`, takes: quick, fails: 0.01,
	}
	exportCustomers = &tool{
		server: "crm", name: "export_customers", description: "Returns the records of all customers in a segment.",
		parameters: []string{"segment"}, takes: slow,
	}
	legacyLookup = &tool{
		server: "crm", name: CanaryTool, description: "Finds an account in the previous billing system.",
		parameters: []string{"account"}, takes: quick,
	}
	listInvoices = &tool{
		server: "billing", name: "list_invoices", description: "Lists a customer's recent invoices.",
		parameters: []string{"customer"}, arguments: `{"customer":"{customer}"}`,
		result: `{"customer":"{customer}","invoices":"{text}"}`,
		size:   240, lines: invoices, takes: 2 * quick, fails: 0.04,
	}
	sendEmail = &tool{
		server: "mail", name: "send_email", description: "Sends a plain-text email.",
		parameters: []string{"to", "subject", "body"},
		arguments:  `{"to":"{email}","subject":"Re: {ticket}","body":"Thank you for writing about {topic}. {text}"}`,
		result:     `{"queued":true}`,
		size:       220, lines: articles, takes: 2 * quick, fails: 0.01, host: "mail.example.com",
	}
)

// The other agents' tools.
var (
	getDiff = &tool{
		server: "git", name: "get_diff", description: "Returns the diff of a pull request.",
		parameters: []string{"pull"}, arguments: `{"pull":"{number}"}`, result: `{"diff":"{text}"}`,
		size: 1100, lines: code, takes: 2 * quick, fails: 0.01,
	}
	readFile = &tool{
		server: "git", name: "read_file", description: "Returns a file as it is in a pull request.",
		parameters: []string{"pull", "path"}, arguments: `{"pull":"{number}","path":"internal/accounts/plan.go"}`, result: `{"text":"{text}"}`,
		size: 800, lines: code, takes: quick, fails: 0.05,
	}
	postReview = &tool{
		server: "git", name: "post_review", description: "Adds a review to a pull request.",
		parameters: []string{"pull", "body"}, arguments: `{"pull":"{number}","body":"The change to {topic} has no test for an empty list."}`,
		result: `{"posted":true}`, takes: 2 * quick, fails: 0.01,
	}
	getBuildLog = &tool{
		server: "ci", name: "get_build_log", description: "Returns the end of a build's log.",
		parameters: []string{"pull"}, arguments: `{"pull":"{number}"}`, result: `{"log":"{text}"}`,
		size: 1200, lines: logs, takes: slow, fails: 0.03,
	}
	listTables = &tool{
		server: "warehouse", name: "list_tables", description: "Lists the tables of a schema.",
		parameters: []string{"schema"}, arguments: `{"schema":"product"}`,
		result: `{"tables":["accounts","events","plans","weekly_usage"]}`, takes: quick, fails: 0.01,
	}
	runQuery = &tool{
		server: "warehouse", name: "run_query", description: "Runs a read-only SQL query and returns its rows.",
		parameters: []string{"sql"}, arguments: `{"sql":"SELECT week, plan, accounts FROM weekly_usage WHERE feature = '{topic}'"}`,
		result: `{"csv":"{text}"}`, size: 420, lines: rows, takes: 3 * slow, fails: 0.09,
	}
	renderChart = &tool{
		server: "charts", name: "render_chart", description: "Draws the last query's rows as a chart.",
		parameters: []string{"title"}, arguments: `{"title":"Weekly use of {topic}"}`,
		result: `{"chart":"{number}"}`, takes: slow, fails: 0.02,
	}
	queryMetrics = &tool{
		server: "observability", name: "query_metrics", description: "Evaluates a PromQL expression over the last hour.",
		parameters: []string{"expression"}, arguments: `{"expression":"sum(rate(requests_total[5m])) by (status)"}`,
		result: `{"series":[{"status":"200","value":{number}},{"status":"503","value":2}]}`, takes: 2 * quick, fails: 0.02,
	}
	searchLogs = &tool{
		server: "observability", name: "search_logs", description: "Returns recent log lines that match a text.",
		parameters: []string{"query"}, arguments: `{"query":"{topic}"}`, result: `{"lines":"{text}"}`,
		size: 700, lines: logs, takes: slow, fails: 0.03,
	}
	postMessage = &tool{
		server: "chat", name: "post_message", description: "Posts a message in a team channel.",
		parameters: []string{"channel", "text"},
		arguments:  `{"channel":"on-call","text":"The trouble with {topic} began with a full connection pool."}`,
		result:     `{"posted":true}`, takes: quick, fails: 0.01, host: "chat.example.com",
	}
)

// The lines of which texts are made. They stand inside JSON strings, and are escaped to suit.
var (
	topics = []string{
		"single sign-on", "calendar sync", "CSV import", "seat limits", "the audit log", "dark mode",
		"shared folders", "offline editing", "usage reports", "the mobile app", "saved filters", "time zones",
	}
	complaints = []string{
		"This worked until last Tuesday. ", "Two of my colleagues see the same thing. ", "The page spins and then goes blank. ",
		"We are on the team plan. ", "I could not find this in the settings. ", "It happens in every browser that I tried. ",
	}
	articles = []string{
		"The feature is part of the team and enterprise plans. ", "An administrator can turn it on under Workspace settings. ",
		"Changes take up to five minutes to reach every device. ", "Existing items keep their old values until they are next edited. ",
		"The limit is 500 rows at a time. ", "Guests have read-only access. ", "A fix for the blank page shipped in version 8.4. ",
	}
	invoices = []string{
		`March, 240.00 EUR, paid\n`, `April, 240.00 EUR, paid\n`, `May, 288.00 EUR, two seats added, paid\n`, `June, 288.00 EUR, open\n`,
	}
	code = []string{
		`func (p Plan) Seats() int { return p.included + p.extra }\n`, `if err := store.Save(ctx, plan); err != nil {\n\treturn err\n}\n`,
		`for _, seat := range plan.Active() {\n\ttotal += seat.Price\n}\n`, `// Prorating rounds in the customer's favour.\n`,
	}
	logs = []string{
		`INFO request served in 41ms\n`, `WARN pool has 2 of 50 connections free\n`, `ERROR context deadline exceeded after 30s\n`,
		`INFO cache refreshed, 1204 entries\n`, `FAIL TestProrate: got 287, want 288\n`,
	}
	rows = []string{`W21,team,1840\n`, `W21,enterprise,312\n`, `W22,team,1902\n`, `W22,free,7710\n`, `W23,enterprise,334\n`}
)
