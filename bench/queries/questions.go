package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2/lib/driver"

	"github.com/toolvigil/toolvigil/internal/model/apiclient"
)

// A question is one panel's query, one page or one request, over one period.
type question struct {
	kind, period, name string
	ask                func(context.Context) error
	costs              []cost
}

func (q *question) String() string { return q.kind + " " + q.period + " " + q.name }

// A period is a time range that ends where the simulated data ends.
type period struct {
	name   string
	length time.Duration
	// console is the console's name for it, and interval is Grafana's choice for a chart of it.
	console  string
	interval time.Duration
}

var periods = []period{
	{"1h", time.Hour, "1h", 5 * time.Minute},
	{"1d", 24 * time.Hour, "", 5 * time.Minute},
	{"30d", history, "30d", 3 * time.Hour},
}

// An asker puts questions to the API and the console, or in SQL to the store.
type asker struct {
	api http.Handler
	sql driver.Conn
	subjects
	now time.Time
}

func (a asker) within(p period) apiclient.Range {
	return apiclient.Range{From: a.now.Add(-p.length), To: a.now}
}

// questions returns each distinct request once, however many dashboards make it.
func (a asker) questions() ([]*question, error) {
	var all []*question
	asked := map[string]bool{}
	add := func(kind, period, name, request string) {
		ask := func(ctx context.Context) error { return a.get(ctx, request) }
		if kind == "sql" {
			ask = func(ctx context.Context) error { return a.query(ctx, request) }
		}
		if !asked[request] {
			asked[request], all = true, append(all, &question{kind: kind, period: period, name: name, ask: ask})
		}
	}
	tool := url.QueryEscape(suspect.String())
	for _, p := range periods {
		span := a.within(p)
		add("timeline", p.name, "tool", apiclient.Timeline.Target(apiclient.TimelineRequest{Tool: suspect.String(), Range: span}))
		add("timeline", p.name, "task", apiclient.Timeline.Target(apiclient.TimelineRequest{Task: a.task, Range: span}))
		add("exposure", p.name, "blast radius of a tool",
			apiclient.BlastRadius.Target(apiclient.BlastRadiusRequest{Tool: suspect.String(), Range: span}))
		add("exposure", p.name, "blast radius of a digest",
			apiclient.BlastRadius.Target(apiclient.BlastRadiusRequest{Digest: a.digest, Range: span}))
		add("exposure", p.name, "what left after a tool",
			apiclient.WhatLeft.Target(apiclient.WhatLeftRequest{Tool: suspect.String(), Range: span}))
		add("console", p.name, "tools", "/tools?period="+p.console)
		add("console", p.name, "tool", "/tool?name="+tool+"&period="+p.console)
		if p.console != "" { // Without a period, this page covers all time.
			add("console", p.name, "timeline of a tool", "/timeline?tool="+tool+"&period="+p.console)
		}
		if err := a.dashboards(p, add); err != nil {
			return nil, err
		}
	}
	// These choose their own period.
	add("timeline", "own", "incident", apiclient.Timeline.Target(apiclient.TimelineRequest{Incident: a.incident}))
	add("timeline", "own", "task", apiclient.Timeline.Target(apiclient.TimelineRequest{Task: a.task}))
	add("exposure", "own", "blast radius of an incident", apiclient.BlastRadius.Target(apiclient.BlastRadiusRequest{Incident: a.incident}))
	add("exposure", "own", "what left in an incident", apiclient.WhatLeft.Target(apiclient.WhatLeftRequest{Incident: a.incident}))
	add("console", "own", "overview", "/")
	add("console", "own", "incidents", "/incidents")
	add("console", "own", "incident", "/incidents/"+a.incident)
	add("console", "own", "task", "/task?id="+a.task)
	add("console", "own", "review", "/review")
	add("console", "own", "blocks", "/blocks")
	return all, nil
}

var errGaveUp = errors.New("the API gave up")

func (a asker) get(ctx context.Context, target string) error {
	response := httptest.NewRecorder()
	a.api.ServeHTTP(response, httptest.NewRequestWithContext(ctx, http.MethodGet, "http://localhost"+target, nil))
	if response.Code == http.StatusServiceUnavailable && strings.Contains(response.Body.String(), context.DeadlineExceeded.Error()) {
		return errGaveUp
	}
	// A page shows the failure of a section in its place.
	if response.Code != http.StatusOK || strings.Contains(response.Body.String(), "could not be loaded") {
		return fmt.Errorf("GET %s: status %d: %s", target, response.Code, response.Body)
	}
	return nil
}

func (a asker) query(ctx context.Context, sql string) error {
	rows, err := a.sql.Query(ctx, sql)
	if err != nil {
		return err
	}
	return rows.Close() // It reads them all.
}
