// Package acceptance tests the dashboards against a real server, without Grafana. It reads the committed
// provisioning files, and runs every query in them.
package acceptance
