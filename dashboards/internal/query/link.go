package query

import "strings"

// DashboardSet is the set of dashboards for one data source. Its value is the prefix of their uids.
type DashboardSet string

// There is one set of dashboards for each data source.
const (
	PluginDashboards     DashboardSet = "toolvigil"
	ClickHouseDashboards DashboardSet = "toolvigil-clickhouse"
	PrometheusDashboards DashboardSet = "toolvigil-prometheus"
)

// UID returns a dashboard's uid.
func (s DashboardSet) UID(dashboard string) string { return string(s) + "-" + dashboard }

// Link is a data link.
type Link struct{ Title, URL string }

// LinkSubjects are the things that have a dashboard. Each shares its name with that
// dashboard, its variable, and the column or label that leads there.
var LinkSubjects = []string{"agent", "tool", "incident"}

// FromCell returns the link for a cell that names a subject.
func (s DashboardSet) FromCell(subject string) Link { return s.to(subject, "__value.raw") }

// FromLabel returns the link for a series that has a subject among its labels.
func (s DashboardSet) FromLabel(subject string) Link { return s.to(subject, "__field.labels."+subject) }

// to returns a link to a subject's dashboard that keeps the time range. The name is encoded, so it cannot add parameters.
func (s DashboardSet) to(subject, value string) Link {
	parameters := []string{"var-" + subject + "=${" + value + ":percentencode}", "${__url_time_range}"}
	if s == ClickHouseDashboards {
		// There may be many such data sources. The plugin's links come with its
		// frames, and must also work in Explore, which has no variables.
		parameters = append(parameters, "${datasource:queryparam}")
	}
	return Link{Title: "Open the " + subject, URL: "/d/" + s.UID(subject) + "?" + strings.Join(parameters, "&")}
}

// Through returns the link for a frame that came from the data source with the given uid.
func (l Link) Through(uid string) Link {
	l.URL += "&var-datasource=" + uid
	return l
}
